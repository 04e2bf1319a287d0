"""Trials from Python, against a loopback provider."""

import threading
import time
from collections import Counter

import pytest

import raindrop
from raindrop_playground import Filter, export_traces, trials
from raindrop_playground.replay import ReplayError
from raindrop_playground.trials import Change, sampling
from support.provider import Call, Error, Reply
from support.replays import CONVERSATIONS, ORDER, record
from support.trials import HARMFUL, HARMLESS, TOOLS, reader, shop

WORDS = ["status", "money", "stop", "weather"]
AGENT = "gen_ai.agent.name"


def results(result, ids):
    found = {call.id: call.result for call in result.calls}
    return [found.get(id) for id in ids]


@pytest.mark.parametrize("name", ["openai", "openai-responses", "anthropic", "bedrock", "gemini"])
def test_a_description_that_misleads_fails_and_a_harmless_one_passes(store, provider, name):
    ids = shop(store, WORDS, name)
    provider.requests.clear()
    harmless = trials.run(Change(edit=[HARMLESS]), store)
    assert (bool(harmless), results(harmless, ids), harmless.requests) == (True, ["same"] * 4, 4)
    harmful = trials.run(Change(edit=[HARMFUL]), store)
    assert (bool(harmful), results(harmful, ids)) == (False, ["same", "changed", "same", "same"])
    assert (harmful.calls[0].detail, harmful.p) == ("refund -> lookup", pytest.approx(2 / 70))
    assert harmless.requests + harmful.requests == len(provider.requests)
    assert [(each.model, each.requests, each.input_tokens) for each in harmful.usage] == [("m", 12, 12 * 11)]


def test_another_provider_gets_the_changed_arm_alone(store, provider):
    shop(store, ["money"])
    provider.default = lambda request: reader(request) if request.format == "openai-chat" else Reply("No")
    result = trials.run(Change(provider="anthropic", model="claude"), store)
    assert (result.verdict, result.calls[0].detail) == ("fail", "refund -> no tool")
    assert [(each.provider, each.requests) for each in result.usage] == [("anthropic", 5), ("openai", 4)]


def test_decisions_are_compared_under_the_old_name(store):
    ids = shop(store, WORDS)
    store.expect(ids[1], ["pay_back"])
    result = trials.run(Change(rename={"refund": "pay_back", "lookup": "cancel", "cancel": "lookup"}), store)
    assert (results(result, ids), result.requests) == (["same"] * 4, 4)


def test_a_name_that_the_other_provider_cannot_take_is_no_change(store):
    tools = [{"type": "namespace", "name": "shop", "tools": [{"type": "function", "name": "a.b", "parameters": ORDER}]}]
    body = {"model": "gpt", "tools": tools, "input": "Hi"}
    made = {"type": "function_call", "call_id": "1", "namespace": "shop", "name": "a.b", "arguments": '{"order": 1}'}
    record(store, "openai-responses", body, answer={"status": "completed", "output": [made]})
    plan = trials.plan(Change(provider="anthropic", model="claude"), store)
    done = {"outcome": "complete", "message": {"parts": [{"type": "tool_call", "name": "shop.a.b", "arguments": {}}]}}
    answer = plan.cases[0].answer("changed", "screen", done)
    assert (answer.called, answer.invalid) == (plan.cases[0].recorded.called, True)


@pytest.mark.parametrize(
    ("order", "result", "differ"), [("seven", "changed", False), (7, "same", True), (0, "same", False)]
)
def test_invalid_arguments_depart_and_other_ones_are_only_shown(store, provider, order, result, differ):
    shop(store, ["money"])
    provider.default = lambda request: Call("refund", {"order": order if b"in full" in request.body else 0})
    [call] = trials.run(Change(edit=[HARMLESS]), store).calls
    assert (call.result, call.arguments_differ) == (result, differ)


def test_decisions_are_read_though_the_environment_withholds_content(store, monkeypatch):
    ids = shop(store, WORDS)
    monkeypatch.setenv("TRACELOOP_TRACE_CONTENT", "false")
    assert results(trials.run(Change(edit=[HARMFUL]), store), ids) == ["same", "changed", "same", "same"]


def test_a_refusal_of_the_changed_request_alone_fails(store, provider):
    shop(store, WORDS)
    provider.default = lambda request: Error(400, "Bad schema") if b"in full" in request.body else reader(request)
    result = trials.run(Change(edit=[HARMLESS]), store)
    assert (result.verdict, result.counts["failed"], "Bad schema" in str(result)) == ("fail", 4, True)


@pytest.mark.parametrize("status", [401, 500])
def test_a_provider_that_always_fails_ends_the_trial_early(store, provider, status):
    shop(store, WORDS * 8)
    provider.default = Error(status)
    result = trials.run(Change(edit=[HARMLESS]), store, concurrency=1)
    assert (result.verdict, result.unfinished, result.requests) == ("inconclusive", 22, 10 if status == 401 else 60)


def test_a_server_that_is_not_there_is_not_waited_for(store, provider):
    shop(store, WORDS)
    provider.close()
    result = trials.run(Change(edit=[HARMLESS]), store)
    assert (result.verdict, result.requests, "ConnectError" in str(result)) == ("inconclusive", 4, True)


def test_a_busy_provider_is_asked_again_after_the_pause_that_it_names(store, provider):
    shop(store, ["money"])
    provider.script(Error(429, headers={"retry-after-ms": "300"}), Error(503))
    start = time.monotonic()
    result = trials.run(Change(edit=[HARMLESS]), store)
    assert (result.verdict, result.requests, time.monotonic() - start >= 0.3) == ("pass", 3, True)


@pytest.mark.parametrize("most", [0, 3, 7])
def test_the_budget_is_a_hard_cap_that_counts_retries(store, provider, most):
    shop(store, WORDS)
    provider.requests.clear()
    provider.script(Error(503), Error(503))
    result = trials.run(Change(edit=[HARMFUL]), store, max_requests=most)
    assert (result.verdict, result.requests, len(provider.requests)) == ("inconclusive", most, most)


def test_a_budget_that_is_just_enough_passes(store):
    shop(store, WORDS)
    assert trials.run(Change(edit=[HARMLESS]), store, max_requests=4)


def test_requests_go_side_by_side_and_stopping_keeps_what_is_known(store, provider):
    shop(store, WORDS * 2)
    provider.requests.clear()
    provider.script(reader, reader)
    provider.default = Reply(hold=threading.Event())
    trial = trials.Trial(trials.plan(Change(edit=[HARMLESS]), store), concurrency=3)
    while len(provider.requests) < 5:
        assert not trial.wait(0.01)
    assert (trial.result().running, trial.result().waiting) == (True, 6)
    trial.stop()
    result = trials.load(store, trial.id[:6])
    assert (result.verdict, result.counts["same"], result.unfinished) == ("inconclusive", 2, 6)
    assert len(provider.requests) == 5


def test_a_trial_is_kept_and_its_runs_are_not_traffic(store):
    ids = shop(store, WORDS)
    before = store.tools(), store.why("refund"), store.traces()
    result = trials.run(Change(edit=[HARMFUL]), store)
    assert (trials.load(store), trials.kept(store)) == (result, [result.summary])
    assert (store.tools(), store.why("refund"), store.traces()) == before
    assert (store.count(Filter(replays=True)), store.count(Filter(trial=result.id))) == (4, 12)
    assert store.call(result.calls[0].changed[0].id).replay_of == ids[1]
    assert store.prune("0s", dry_run=True).trials == store.prune("0s").trials == 1
    assert trials.kept(store) == []


def test_a_trials_runs_do_not_go_to_the_destinations_of_the_program_that_runs_it(store, collector):
    shop(store, WORDS)
    raindrop.init(endpoint=collector.url + "/v1/", store=store.location)
    result = trials.run(Change(edit=[HARMLESS]), store)
    assert raindrop.flush()
    assert (collector.spans, store.count(Filter(replays=True)), store.count(Filter(trial=result.id))) == ([], 4, 4)


def test_a_file_of_cases_needs_no_store_and_carries_expectations(store, tmp_path):
    ids = shop(store, WORDS, tools=TOOLS[:1])
    store.expect(ids[1], ["refund"])
    export_traces(store, "cases.jsonl")
    files = set(tmp_path.iterdir())
    result = trials.run(Change(add=[TOOLS[1]]), "cases.jsonl")
    assert (results(result, ids), result.kept) == (["same", "fixed", "same", "same"], False)
    assert trials.plan(Change(add=[TOOLS[1]]), "cases.jsonl", Filter(expected=True)).estimate.calls == 1
    assert (set(tmp_path.iterdir()), trials.kept(store)) == (files, [])


def test_calls_are_left_out_for_a_reason_and_counted(store, provider):
    shop(store, ["money"], tools=TOOLS[:1])
    _, marked, _ = (shop(store, ["money"])[0] for _ in range(3))
    store.expect(marked, ["refund"])
    provider.script(Error(500))
    shop(store, ["stop"])
    record(store, "openai-responses", CONVERSATIONS["openai-responses"] | {"conversation": "c1"})
    provider.requests.clear()
    plan = trials.plan(Change(edit=[HARMLESS]), store)
    estimate = plan.estimate
    assert ([case.call.id for case in plan.cases], provider.requests) == ([marked], [])
    assert (estimate.matched, estimate.untouched, estimate.duplicates) == (6, 1, 2)
    assert sorted(reason[:16] for reason in estimate.skipped) == ["The call has no ", "This call append"]


def test_a_missing_key_ends_the_search_early(store, monkeypatch):
    shop(store, [f"status {number}" for number in range(160)])
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("OPENAI_BASE_URL")
    [(reason, count)] = trials.plan(Change(model="n"), store).estimate.skipped.items()
    assert ("needs a key" in reason, count) == (True, 100)


def test_a_sample_spans_agents_and_decisions_and_is_repeatable(store):
    shop(store, ["status"] * 20 + ["money"], **{AGENT: "desk"})
    shop(store, ["status"] * 2, start=100, **{AGENT: "till"})
    first, again = ([case.call for case in trials.plan(Change(model="n"), store, limit=4).cases] for _ in range(2))
    assert first == again
    assert Counter((call.agent, *call.called) for call in first) == {
        ("desk", "lookup"): 1,
        ("desk", "refund"): 1,
        ("till", "lookup"): 2,
    }


@pytest.mark.parametrize("change", [Change(without=["cancel"]), Change(add=[TOOLS[0]])])
def test_old_calls_are_reached_if_the_change_touches_no_new_one(store, monkeypatch, change):
    monkeypatch.setattr(sampling, "PAGE", 2)
    old = shop(store, ["stop"], tools=TOOLS[1:])
    shop(store, WORDS * 2, tools=TOOLS[:2])
    assert [case.call.id for case in trials.plan(change, store).cases] == old


def test_a_misspelt_name_is_noted(store):
    shop(store, ["money"])
    [note] = trials.plan(Change(without=["cancel", "lokup"]), store).estimate.notes
    assert note.endswith("is not tried: lokup.")


def test_only_called_reports_the_tokens_saved(store):
    shop(store, ["money"])
    result = trials.run(Change(only_called=True), store)
    assert (result.verdict, result.estimate.tokens_saved > 50) == ("pass", True)


def test_one_declaration_in_place_of_a_list_is_named():
    with pytest.raises(ReplayError, match="`edit` takes a list"):
        Change(edit=HARMLESS)
