"""A background response that is sent as submitted, and again with its answer, is one call."""

import itertools

import pytest
from msgspec.structs import replace

import raindrop
from raindrop.records import attributes as names
from support import spelling
from support.core import chat_client
from support.provider import Call, Raw, Reply
from support.stores import SECOND, call


def submitted(response_id="resp_1", **fields):
    return call(["f"], at=1, attributes={names.OUTCOME: "submitted", names.RESPONSE_ID: response_id}, **fields)


def answered(response_id="resp_1", **fields):
    record = call(["f"], ["f"], at=1, attributes={names.RESPONSE_ID: response_id}, **fields)
    return replace(record, end_ns=record.end_ns + 90 * SECOND)


def outcomes(store):
    return sorted(each.outcome for each in store.every_call())


@pytest.mark.parametrize("trace", [None, 7])
def test_only_the_answered_span_counts(holding, trace):
    store = holding([submitted(trace=trace), answered(trace=trace)])
    assert outcomes(store) == ["complete"]
    why = store.why("f")
    assert (why.counts["called"], why.counts["not_called"], why.turns["not_called"]) == (1, 0, 0)


def test_other_calls_of_the_same_moment_stay(holding):
    store = holding([submitted("resp_2"), answered(), submitted(None), answered(None)])
    assert outcomes(store) == ["complete", "complete", "submitted", "submitted"]


@pytest.mark.parametrize("order", list(itertools.permutations([submitted, answered])))
def test_they_may_arrive_in_either_order_and_twice(store, order):
    for record in [make() for make in order] * 2:
        store.write([record])
    assert (outcomes(store), store.count(), len(store.traces().items)) == (["complete"], 1, 1)


def test_an_expectation_passes_to_the_answered_call(store):
    store.write([submitted()])
    store.expect("last", ["f"])
    store.write([answered()])
    assert [each.expected for each in store.every_call()] == [["f"]]


def test_an_answer_that_is_fetched_after_a_flush_replaces_the_request(store, provider, tmp_path):
    ask = {"model": "m", "input": "Hi", "background": True}
    done, _ = spelling.SPEAKERS["openai-responses"](Reply(calls=[Call("f")], id="resp_later"), "m", ask)
    provider.script(Raw(done | {"status": "queued", "output": [], "usage": None}), Raw(done))
    raindrop.init(store=tmp_path / "traces.db")
    responses = chat_client(provider).responses
    responses.create(**ask)
    raindrop.flush()
    assert outcomes(store) == ["submitted"]
    responses.retrieve("resp_later")
    raindrop.flush()
    assert outcomes(store) == ["complete"]
