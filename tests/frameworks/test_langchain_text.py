"""LangChain's text models, which start a run for each prompt of a batch and then send them all."""

import asyncio

import pytest

pytest.importorskip("langchain")

from langchain_core.language_models import LLM, FakeListLLM
from langchain_core.prompts import PromptTemplate
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import raindrop
from raindrop_langchain import create_raindrop_langchain
from support.core import ask, chat_client
from support.framework_contract import Spans
from support.langchain_contract import stating
from support.provider import Raw

TEMPLATE = PromptTemplate.from_template("{q}")


@pytest.fixture
def rd(collector):
    return create_raindrop_langchain(api_key="key", endpoint=collector.url, user_id="u7")


@pytest.fixture(params=["sync", "async"])
def batch(request):
    if request.param == "sync":
        return lambda runnable, *args: runnable.batch(*args)
    return lambda runnable, *args: asyncio.run(runnable.abatch(*args))


@pytest.fixture
def model(provider):
    class Text(LLM):
        _llm_type = "text"

        def _call(self, *args, **options):
            return ask(chat_client(provider), "sent").choices[0].message.content

    return Text()


@pytest.mark.parametrize("prompts", [["a"], ["a", "b"]])
def test_one_span_for_each_request_and_one_event(provider, collector, rd, batch, model, prompts):
    batch(model, prompts, stating(rd))
    ask(chat_client(provider), "mine")
    spans = Spans(collector)
    assert spans.lists == [["stated"]] * len(prompts) and len(collector.events) == 1
    assert all("gen_ai.response.id" in span.attributes for span in spans)


def test_a_chains_batch_counts_each_call_once(collector, batch, model):
    raindrop.init(endpoint=collector.url)
    batch(TEMPLATE | model, ["a", "b"])
    assert Spans(collector).lists == [["sent"]] * 2


def test_each_prompt_keeps_its_own_override(collector, rd, batch):
    batch(
        FakeListLLM(responses=["x"]), ["a", "b", "c"], [stating(rd, "a"), {"callbacks": [rd.handler]}, stating(rd, "c")]
    )
    assert Spans(collector).lists == [["a"], [], ["c"]]


def test_requests_under_differing_overrides_show_no_list(collector, batch, model):
    raindrop.init(endpoint=collector.url)
    batch(model, ["a", "b"], [{"metadata": {"raindrop_tools": []}}, {}])
    sent = [span for span in Spans(collector) if "gen_ai.response.id" in span.attributes]
    assert [(span.tools, span.attributes["raindrop.tools.unknown"]) for span in sent] == [
        (None, "langchain.mixed_batch")
    ] * 2


def test_no_chain_of_a_batch_quotes_an_error_about_a_withheld_list(provider, collector, rd, batch, model):
    provider.script(Raw({"error": {"message": "no such tool: sent"}}, status=400))
    with pytest.raises(Exception, match="sent"):
        batch(TEMPLATE | model, ["a", "b"], stating(rd))
    assert [text for span in Spans(collector) if (text := span.proto.status.message)] == ["BadRequestError"] * 3


def test_prompts_that_share_a_manager_each_get_a_span(collector, rd):
    FakeListLLM(responses=["x"]).generate(["a", "b"], callbacks=[rd.handler])
    asyncio.run(FakeListLLM(responses=["x"]).agenerate(["a", "b"], callbacks=[rd.handler]))
    assert Spans(collector).lists == [[]] * 4


def test_a_batch_with_different_handlers_counts_each_request_once(collector, batch, model):
    raindrop.init(endpoint=collector.url)
    batch(model, ["a", "b"], [{"callbacks": [create_raindrop_langchain(user_id=user).handler]} for user in "xy"])
    assert Spans(collector).lists == [["sent"]] * 2


def test_each_handler_of_such_a_batch_gets_its_own_prompt_and_has_its_privacy_kept(collector, batch, model):
    raindrop.init(endpoint=collector.url)
    exporters = [InMemorySpanExporter(), InMemorySpanExporter()]
    first = create_raindrop_langchain(exporter=exporters[0])
    second = create_raindrop_langchain(exporter=exporters[1], capture_content=False)
    batch(model, ["mine", "secret"], [{"callbacks": [each.handler]} for each in (first, second)])
    assert Spans(collector).lists == [None, None]
    (mine,), (secret,) = (each.get_finished_spans() for each in exporters)
    assert "mine" in mine.attributes["gen_ai.input.messages"]
    assert "gen_ai.input.messages" not in secret.attributes
