import copy
import pickle

import pytest

pytest.importorskip("langchain_core")

from langchain_core.language_models import FakeListLLM

import raindrop
from raindrop import factory
from raindrop_langchain import create_raindrop_langchain


def test_a_model_that_holds_a_handler_can_be_pickled_and_still_reports(collector):
    rd = create_raindrop_langchain(api_key="SECRET", endpoint=collector.url, scrub=lambda text: text.upper())
    saved = pickle.dumps(FakeListLLM(responses=["hello"], callbacks=[rd.handler]))
    assert b"SECRET" not in saved and collector.url.encode() not in saved
    assert pickle.loads(saved).invoke("hi") == "hello"
    assert rd.flush() and copy.deepcopy(rd) is rd
    assert "HELLO" in collector.model_spans[0].attributes["gen_ai.output.messages"]


@pytest.mark.parametrize("options", [{}, {"scrub": str.upper}, {"capture_tools": False}, {"tools": []}])
def test_where_the_original_is_gone_what_it_guarded_is_withheld(collector, options):
    rd = create_raindrop_langchain(**options)
    saved = pickle.dumps(FakeListLLM(responses=["hello"], callbacks=[rd.handler]))
    factory._alive.clear()  # as in another process
    raindrop.init(endpoint=collector.url)
    assert pickle.loads(saved).invoke("hi") == "hello"
    assert raindrop.flush()
    (span,) = collector.model_spans
    assert ("hello" in str(span.attributes)) == (not options)
