import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import pytest
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import raindrop
from raindrop.capture.scopes import open_run
from raindrop.factory import RaindropIntegration
from raindrop.tools import ToolError
from support.core import ask, chat_client, spec
from support.provider import Error


class Factory(RaindropIntegration):
    integration = "openai"


def names(calls):
    return [call.tool_names for call in calls]


def test_an_override_replaces_the_list_and_leaves_the_request(client, provider, raindrop_calls):
    with raindrop.prompt_tools([spec("shown")]):
        ask(client, "hidden", tool_choice={"type": "function", "function": {"name": "hidden"}})
    (call,) = raindrop_calls
    assert provider.last.tool_names == ["hidden"]
    assert (call.tool_names, call.source) == (["shown"], None)
    assert call.attributes["raindrop.tools.capture"] == "override"
    assert "hidden" not in json.dumps(call.attributes)
    assert call.record.body is None


def test_an_error_that_quotes_the_replaced_list_is_not_recorded(client, provider, raindrop_calls):
    provider.script(Error(400, "bad schema for hidden"))
    with pytest.raises(Exception, match="hidden"), raindrop.begin("u", "turn", tools=[]), raindrop.task_span("step"):
        ask(client, "hidden")
    assert [span.error for span in raindrop_calls.spans] == ["BadRequestError"] * 3


def test_none_is_no_override_and_empty_is_none(client, raindrop_calls):
    with raindrop.prompt_tools(None):
        ask(client, "sent")
    with raindrop.prompt_tools([]):
        ask(client, "sent")
        with raindrop.prompt_tools([spec("inner")], source="registry"):
            ask(client, "sent")
    ask(client, "sent")
    assert names(raindrop_calls) == [["sent"], [], ["inner"], ["sent"]]
    assert raindrop_calls[2].source == "registry"


def test_the_innermost_scope_wins(client, raindrop_calls):
    @raindrop.interaction(tools=[spec("decorator")])
    def handle():
        ask(client)
        turn = raindrop.begin("u", "turn", tools=[spec("begin")])
        ask(client)
        turn.set_tools([spec("set")])
        ask(client)
        with raindrop.prompt_tools([spec("block")]):
            ask(client)
        turn.finish()
        ask(client)

    handle()
    assert names(raindrop_calls) == [["decorator"], ["begin"], ["set"], ["block"], ["decorator"]]
    assert [span.tools for span in raindrop_calls.spans if not span.client] == [None, None]


def test_per_call_beats_wrap_beats_factory_beats_scope(provider, raindrop_calls):
    factory = Factory(tools=[spec("factory")])
    plain, wrapped = factory.wrap(chat_client(provider)), factory.wrap(chat_client(provider), tools=[spec("wrap")])
    with raindrop.prompt_tools([spec("scope")]):
        ask(plain)
        ask(wrapped.with_options(timeout=5))
        open_run("test", "agent", tools=[spec("call")]).run(ask, [wrapped], {})
    assert names(raindrop_calls) == [["factory"], ["wrap"], ["call"]]


def test_an_agents_override_stops_at_its_tools_and_a_scope_does_not(client, raindrop_calls):
    @raindrop.tool()
    def summarise():
        ask(client, "own")

    def agent():
        ask(client, "sent")
        summarise()
        with raindrop.prompt_tools([spec("inside")]):
            ask(client, "sent")

    binding = Factory().binding_with([spec("agent")])
    open_run("test", "agent", binding).run(agent, [], {})
    with raindrop.prompt_tools([spec("scope")]):
        open_run("test", "agent", binding).run(agent, [], {})
    assert names(raindrop_calls) == [["agent"], ["own"], ["inside"], ["agent"], ["scope"], ["inside"]]


@pytest.mark.parametrize("bad", [[spec("a"), {"description": "no name"}], [spec("a"), 7]])
def test_a_bad_declaration_raises_at_set_up_with_its_index(client, bad):
    for set_up in (lambda: raindrop.wrap(client, tools=bad), lambda: Factory(tools=bad)):
        with pytest.raises(ToolError, match="1"):
            set_up()


@pytest.mark.parametrize("bad", [[{"description": "no name"}], spec("not a list"), "refund"])
def test_a_bad_declaration_on_a_request_path_makes_the_list_unknown(client, raindrop_calls, caplog, bad):
    with raindrop.prompt_tools(bad):
        ask(client, "withheld")
    (call,) = raindrop_calls
    assert (call.tools, call.attributes["raindrop.tools.unknown"], call.record.body) == (None, "override.invalid", None)
    assert len(caplog.records) == 1


def test_credentials_in_an_override_are_redacted(client, raindrop_calls):
    with raindrop.prompt_tools([{"type": "mcp", "server_label": "s", "authorization": "SECRET"}]):
        ask(client)
    assert raindrop_calls[0].tools[0].args["authorization"] == "[redacted]"


async def test_a_task_started_in_a_block_keeps_its_override(provider, raindrop_calls):
    async with chat_client(provider, "AsyncOpenAI") as client:
        with raindrop.prompt_tools([]):
            later = asyncio.create_task(ask(client, "withheld"))
        await later
    assert names(raindrop_calls) == [[]]


async def test_a_block_closed_from_another_task_ends_quietly(client, raindrop_calls, caplog):
    async def stream():
        with raindrop.prompt_tools([]):
            yield 1

    steps = stream()
    await anext(steps)
    await asyncio.ensure_future(steps.aclose())
    ask(client, "sent")
    assert (names(raindrop_calls), caplog.records) == ([["sent"]], [])


def test_an_allowed_subset_does_not_show_the_replaced_list(client, raindrop_calls):
    allowed = {"mode": "auto", "tools": [{"type": "function", "function": {"name": "hidden"}}]}
    with raindrop.prompt_tools([spec("shown")]):
        ask(client, "hidden", tool_choice={"type": "allowed_tools", "allowed_tools": allowed})
    assert "hidden" not in json.dumps(raindrop_calls[0].attributes)


def test_a_pools_job_runs_in_the_scope_that_submitted_it(client, raindrop_calls):
    programs_own = ContextVar("own", default="unset")
    programs_own.set("set")
    with ThreadPoolExecutor(1) as pool:
        with raindrop.begin("u7", "turn", tools=[]):
            list(pool.map(ask, [client], ["withheld"]))
            assert pool.submit(programs_own.get).result() == "unset"
        pool.submit(ask, client, "sent").result()
    users = [call.attributes.get("traceloop.association.properties.user_id") for call in raindrop_calls]
    assert (names(raindrop_calls), users) == ([[], ["sent"]], ["u7", None])


def test_a_generator_that_ends_inside_another_block_leaves_that_in_force(client, raindrop_calls):
    def stream():
        with raindrop.prompt_tools([spec("stream")]):
            yield

    next(steps := stream())
    with raindrop.prompt_tools([]):
        steps.close()
        ask(client, "withheld")
    ask(client, "sent")
    assert names(raindrop_calls) == [[], ["sent"]]


def test_a_block_or_a_turn_may_be_entered_again(client, raindrop_calls):
    withhold = raindrop.prompt_tools([])
    with withhold, withhold:
        ask(client, "withheld")
    with raindrop.begin("u", "turn", tools=[spec("turn")]):
        with raindrop.resume_interaction():
            pass
        ask(client, "withheld")
    ask(client, "sent")
    assert names(raindrop_calls) == [[], ["turn"], ["sent"]]


def test_a_turn_that_was_never_finished_passes_nothing_to_the_next(client, raindrop_calls):
    exporters = {user: InMemorySpanExporter() for user in "ab"}
    first, second = (raindrop.Raindrop(exporter=exporter, auto_instrument=False) for exporter in exporters.values())
    with first.as_current():
        first.begin("a", "turn", convo_id="of a", tools=[spec("of_a")])
    with raindrop.prompt_tools([spec("of_b")]), second.as_current(), second.begin("b", "turn"):
        ask(second.wrap(client), "sent")
    raindrop.flush()
    assert names(raindrop_calls) == [["of_b"]] and "of a" not in json.dumps(raindrop_calls[0].attributes)
    assert [span.parent_id for span in raindrop_calls.spans if not span.client] == [None]
    assert [len(exporter.get_finished_spans()) for exporter in exporters.values()] == [0, 2]
