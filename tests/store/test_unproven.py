"""Records that prove less than they seem to: calls without their answers, and lists that were not sent."""

import pytest

from raindrop.records import attributes as names
from raindrop.tools.model import Tool
from raindrop_playground import Store, trials
from raindrop_playground.store.clickhouse import ClickHouse
from support.stores import call, function, load_table

NO_ANSWER = {names.OUTPUT_MESSAGES: None}
WITHOUT_AN_ANSWER = {
    "submitted": NO_ANSWER | {names.OUTCOME: "submitted"},
    "another instrumentation, with content off": NO_ANSWER | {names.OUTCOME: None},
}


@pytest.mark.parametrize("attributes", WITHOUT_AN_ANSWER.values(), ids=WITHOUT_AN_ANSWER)
def test_an_answer_that_was_not_recorded_may_have_called_the_tool(holding, attributes):
    store = holding([call(["refund"], attributes=attributes), call(["find"])])
    why = store.why("refund")
    assert (why.counts["not_called"], why.counts["unknown"], why.counts["not_offered"]) == (0, 1, 1)
    assert (store.tools().never_called.tools, store.tools().unrecorded_answers) == (["find"], 1)
    assert store.upgrade([function("refund")], []).breaks_use
    assert not store.upgrade([function("find")], []).breaks_use


def test_calls_with_everything_withheld_cannot_pass_an_upgrade(holding):
    store = holding([call(None, attributes=NO_ANSWER | {names.WITHHELD: "all"})])
    assert store.call("last").ending == "unrecorded"
    assert [(each.tool, each.calls) for each in store.upgrade([function("refund")], []).unjudged] == [("refund", 1)]


def test_withheld_messages_still_tell_what_was_called(holding):
    store = holding([call(["refund"], attributes=NO_ANSWER | {names.WITHHELD: "messages"})])
    assert store.why("refund").counts["not_called"] == 1


def test_a_trial_has_no_reference_in_an_answer_that_was_not_recorded(store):
    store.write([call(["refund", "find"], attributes=NO_ANSWER | {names.OUTCOME: None})])
    estimate = trials.plan(trials.Change(without=["find"], base_url="http://127.0.0.1:1"), store).estimate
    assert estimate.calls == 0 and "no recorded answer" in next(iter(estimate.skipped))


def test_clickhouse_reads_the_decision_from_another_instrumentations_answer(chdb):
    foreign = call(["refund"], ["refund"], attributes={names.OUTCOME: None, names.TOOLS_CALLED: None})
    assert Store(ClickHouse(chdb, load_table(chdb, [foreign]))).why("refund").counts["called"] == 1


def test_a_remote_toolset_is_not_idle_because_its_calls_have_other_names(holding):
    remote = Tool(type="provider-defined", id="openai.mcp", name="mcp", args={"server_label": "wiki"})
    assert holding([call([remote, "find"], ["ask_wiki"])]).tools().never_called.tools == ["find"]


def test_an_override_among_captured_lists_is_no_change_of_the_list(holding):
    override = {names.TOOLS_CAPTURE: "override"}
    store = holding([call(["a"], trace=1), call(["b"], trace=1, attributes=override), call(["a"], trace=1)])
    assert [change.tools for change in store.history().agents[0].changes] == [["a"]]
    assert [span.changes for span in store.trace("last").spans] == [None, None, None]
    assert store.call("last").changes is None
