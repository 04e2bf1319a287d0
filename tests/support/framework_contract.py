"""What every agent framework's package must do, shown with the real framework against a loopback provider.

A subclass says how to build and run an agent. It sets a test to None if its framework has no such thing.
"""

import asyncio
import gc
import logging
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import pytest

import raindrop
import raindrop.testing
from raindrop.tools import ToolError
from support.oracle import recorded_tools
from support.provider import Call, Error, Reply

QUESTION = "Which way does the wind blow?"
CITY = "Ushuaia"
FORECAST = "Sleet from the south"
ANSWER = "It is sleeting and the wind is southerly today"
KIND = "traceloop.span.kind"
ASSOCIATION = "traceloop.association.properties."


def lookup(city: str) -> str:
    """Look up the barometer."""
    return FORECAST


def refund(order: int) -> str:
    """Refund an order."""
    return "done"


def lookup_that(action):
    """A tool like `lookup` that runs `action()` first."""

    def lookup(city: str) -> str:
        """Look up the barometer."""
        action()
        return FORECAST

    return lookup


def spec(name):
    return {"name": name, "description": f"About {name}", "parameters": {"type": "object", "properties": {}}}


def failed(span):
    return span.proto.status.code == 2


class Spans(list):
    """What a collector has received, in the order in which the spans began."""

    def __init__(self, collector):
        raindrop.flush()
        super().__init__(sorted(collector.spans, key=lambda span: span.proto.start_time_unix_nano))
        self.models = [span for span in self if span.proto.kind == span.proto.SPAN_KIND_CLIENT]
        self.roots = [span for span in self if span.parent_id is None]
        self.lists = [span.tool_names for span in self.models]

    def of_kind(self, kind):
        return [span for span in self if span.attributes.get(KIND) == kind]

    def tool(self, name="lookup"):
        (span,) = (span for span in self.of_kind("tool") if span.attributes["traceloop.entity.name"] == name)
        return span

    def above(self, span):
        """The kinds of a span's ancestors, nearest first."""
        parent = next((each for each in self if each.span_id == span.parent_id), None)
        return [parent.attributes.get(KIND), *self.above(parent)] if parent else []

    @property
    def whole(self):
        """No span waits for a parent that never ended."""
        return bool(self) and {span.parent_id for span in self} <= {None, *(span.span_id for span in self)}

    def assert_one_run(self):
        assert self.whole
        assert [span.attributes.get(KIND) for span in self.roots] == ["agent"]
        assert len({span.trace_id for span in self}) == 1

    def assert_equal_to_the_wire(self, provider):
        sent = [each.tools for each in provider.requests if not each.route.endswith("count_tokens")]
        assert sent
        assert [recorded_tools(span.attributes) for span in self.models] == sent


class FrameworkContract:
    create = None  # staticmethod(create_raindrop_x)
    wires = ("openai", "anthropic")  # the values of `agent`'s `wire`; the first is the usual one
    modes = ("run", "arun", "stream", "astream")  # which of those four methods the framework has
    attaches_to_all = False  # the factory captures every agent of the framework, not one
    overrides_on_attach = True  # `attach` takes `tools`
    closes_in_any_task = True  # the framework lets another task close its stream, as the loop does a dropped one

    def agent(self, provider, functions, wire):
        """An agent that has these plain functions as tools, and whose model calls `provider.url` without retries."""
        raise NotImplementedError

    def attach(self, rd, agent, tools=None):
        """Put the agent under a factory. What this returns is what the methods below are given."""
        return rd.wrap(agent, tools=tools)

    def run(self, agent, prompt):
        """The final answer, as text."""
        raise NotImplementedError

    async def arun(self, agent, prompt):
        raise NotImplementedError

    def stream(self, agent, prompt):
        """A generator of the answer's pieces of text. Closing it abandons the framework's stream."""
        raise NotImplementedError

    def astream(self, agent, prompt):
        """The same, as an async generator."""
        raise NotImplementedError

    def tool_object(self, function):
        """The framework's own object for a tool."""
        raise NotImplementedError

    def final_answer(self, request):
        """What the model says to end a run."""
        return Reply(ANSWER)

    def ask_directly(self, provider):
        """A model call that does not go through the framework, with the one tool `summarise`."""
        with pytest.importorskip("openai").OpenAI(base_url=provider.url + "/v1") as client:
            tools = [{"type": "function", "function": spec("summarise")}]
            client.chat.completions.create(model="m", messages=[{"role": "user", "content": "Hi"}], tools=tools)

    def pytest_generate_tests(self, metafunc):
        streams = [mode for mode in self.modes if "stream" in mode]
        for name, values in (("wire", self.wires), ("mode", self.modes), ("stream_mode", streams)):
            if name in metafunc.fixturenames:
                metafunc.parametrize(name, values)

    @pytest.fixture(autouse=True)
    def two_step_model(self, provider):
        """The model calls `lookup` if it is offered and has not been called, and then answers."""

        def answer(request):
            calls = "lookup" in request.tool_names and CITY.encode() not in request.body
            return Reply(calls=[Call("lookup", {"city": CITY})]) if calls else self.final_answer(request)

        provider.default = answer

    @pytest.fixture(autouse=True)
    def nothing_of_ours_is_logged(self, caplog):
        yield
        ours = [r for r in caplog.get_records("call") if r.name.startswith(("raindrop", "opentelemetry"))]
        assert [record.getMessage() for record in ours if record.levelno >= logging.WARNING] == []

    def build(self, provider, *functions):
        return self.agent(provider, list(functions or [lookup, refund]), self.wires[0])

    def attached(self, provider, collector, *functions, **options):
        rd = self.create(client=raindrop.Raindrop(endpoint=collector.url, auto_instrument=False), **options)
        return self.attach(rd, self.build(provider, *functions))

    def answer(self, agent, mode=None, prompt=QUESTION):
        async def collect():
            return "".join([piece async for piece in self.astream(agent, prompt)])

        match mode or self.modes[0]:
            case "run":
                return self.run(agent, prompt)
            case "arun":
                return asyncio.run(self.arun(agent, prompt))
            case "stream":
                return "".join(self.stream(agent, prompt))
            case "astream":
                return asyncio.run(collect())

    def test_a_run_is_one_trace_whose_model_spans_equal_the_wire(self, provider, collector, wire, mode):
        rd = self.create(api_key="key", endpoint=collector.url, user_id="u7", convo_id="c1")
        assert ANSWER in self.answer(self.attach(rd, self.agent(provider, [lookup, refund], wire)), mode)

        spans = Spans(collector)
        spans.assert_one_run()
        spans.assert_equal_to_the_wire(provider)
        assert len(spans.models) == 2 and {"lookup", "refund"} <= set(spans.lists[0])
        for span in spans.models:
            assert span.attributes["raindrop.tools.capture"] == "exact"
            assert span.attributes["raindrop.call.outcome"] == "complete"
            assert "ai.prompt.tools.source" not in span.attributes
        tool = spans.tool()
        assert CITY in tool.attributes["traceloop.entity.input"]
        assert FORECAST in tool.attributes["traceloop.entity.output"]
        for span in [*spans.models, tool]:
            assert "agent" in spans.above(span) and "tool" not in spans.above(span)
        for span in spans:
            assert (span.attributes[ASSOCIATION + "user_id"], span.attributes[ASSOCIATION + "convo_id"]) == ("u7", "c1")
            assert not failed(span) and span.attributes.get("raindrop.call.outcome") != "cancelled"
            assert span in spans.models or not any(
                name.startswith(("ai.prompt", "gen_ai.usage")) for name in span.attributes
            )

    def test_the_program_sees_no_difference(self, provider, collector, mode, caplog, capfd):
        def observe(agent):
            provider.requests.clear(), caplog.clear(), capfd.readouterr()
            with warnings.catch_warnings(record=True) as warned:
                warnings.simplefilter("always")
                warnings.simplefilter("ignore", ResourceWarning)
                result = self.answer(agent(), mode)
            logged = [record.getMessage() for record in caplog.records if record.name != "asyncio"]
            noise = {*(str(warning.message) for warning in warned), *logged, *capfd.readouterr().err.splitlines()}
            return (result, provider.requests[0].json, len(provider.requests)), noise

        plain, usual_noise = observe(lambda: self.build(provider))
        traced, noise = observe(lambda: self.attached(provider, collector, tools=[spec("other")]))
        assert traced == plain
        assert noise <= usual_noise

    def test_init_alone_switches_it_on(self, provider, collector, mode):
        agent = self.build(provider)
        raindrop.init(endpoint=collector.url)
        self.answer(agent, mode)
        spans = Spans(collector)
        spans.assert_one_run()
        spans.assert_equal_to_the_wire(provider)
        assert "agent" in spans.above(spans.tool())

    def test_attaching_captures_its_target_alone(self, provider, collector):
        agent = self.attached(provider, collector)
        self.ask_directly(provider)
        if not self.attaches_to_all:
            self.answer(self.build(provider))
        assert Spans(collector) == []
        self.answer(agent)
        self.ask_directly(provider)
        assert len(Spans(collector).models) == 2

    def test_init_and_attaching_twice_give_no_duplicate(self, provider, collector):
        raindrop.init(endpoint=collector.url)
        self.answer(self.build(provider))
        alone = Spans(collector)
        collector.requests.clear()
        rd = self.create(user_id="u7")
        self.answer(self.attach(rd, self.attach(rd, self.build(provider))))
        both = Spans(collector)
        assert [span.name for span in both] == [span.name for span in alone]
        assert {span.attributes[ASSOCIATION + "user_id"] for span in both} == {"u7"}

    def test_a_run_joins_the_interaction_around_it(self, provider, collector):
        raindrop.init("key", endpoint=collector.url)
        agent = self.attach(self.create(user_id="nobody"), self.build(provider))
        with raindrop.begin(user_id="u7", event="support", input=QUESTION) as turn:
            self.answer(agent)
        spans = Spans(collector)
        assert spans.whole and len(spans.roots) == 1
        assert {span.attributes[ASSOCIATION + "user_id"] for span in spans} == {"u7"}
        assert {event["event_id"] for event in collector.events} == {turn.id}

    def test_concurrent_runs_never_mix(self, provider, collector, mode):
        raindrop.init(endpoint=collector.url)
        quick = provider.default

        def slow(request):
            time.sleep(0.03)
            return quick(request)

        def turn(user):
            return raindrop.begin(user_id=user, event="support", tools=[spec(f"of_{user}")])

        def in_a_thread(user):
            with turn(user):
                self.answer(agents[user], mode, f"I am {user}")

        async def in_a_task(user):
            with turn(user):
                if mode == "arun":
                    await self.arun(agents[user], f"I am {user}")
                else:
                    assert [piece async for piece in self.astream(agents[user], f"I am {user}")]

        async def in_tasks():
            await asyncio.gather(*map(in_a_task, agents))

        provider.default, agents = slow, {user: self.build(provider) for user in ("ann", "bob")}
        if mode.startswith("a"):
            asyncio.run(in_tasks())
        else:
            with ThreadPoolExecutor(2) as pool:
                list(pool.map(in_a_thread, agents))

        spans = Spans(collector)
        assert spans.whole and len(spans.models) == 4 and len(spans.of_kind("tool")) >= 2
        assert len({(span.trace_id, span.attributes[ASSOCIATION + "user_id"]) for span in spans}) == 2
        for span in spans.models:
            user = span.attributes[ASSOCIATION + "user_id"]
            assert span.tool_names == [f"of_{user}"]
            assert f"I am {user}" in span.attributes["gen_ai.input.messages"]

    def test_two_factories_at_once_never_mix(self, provider, collector):
        def meet():
            both_running.wait(20)

        def agent_of(user):
            rd = self.create(api_key="key", endpoint=collector.url, convo_id=user, tools=[spec(f"of_{user}")])
            return (rd.wrap if self.attaches_to_all else partial(self.attach, rd))(
                self.build(provider, lookup_that(meet))
            )

        both_running = threading.Barrier(2)
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(self.answer, [agent_of("ann"), agent_of("bob")]))
        spans = Spans(collector)
        seen = sorted((span.attributes[ASSOCIATION + "convo_id"], *span.tool_names) for span in spans.models)
        assert seen == [("ann", "of_ann")] * 2 + [("bob", "of_bob")] * 2 and not both_running.broken
        assert sorted(event["ai_data"]["convo_id"] for event in collector.events) == ["ann", "bob"]

    def test_the_nearest_override_wins(self, provider, collector):
        raindrop.init(endpoint=collector.url)

        def recorded(factory=None, attach=None):
            collector.requests.clear()
            agent = self.attach(self.create(tools=factory), self.build(provider), attach)
            with raindrop.prompt_tools([spec("scope")]):
                self.answer(agent)
            spans = Spans(collector)
            assert "refund" in provider.last.tool_names and "Refund an order" not in str([s.attributes for s in spans])
            assert {span.attributes["raindrop.tools.capture"] for span in spans.models} == {"override"}
            return spans.lists

        assert recorded() == [["scope"]] * 2
        raindrop.testing.reset(), raindrop.init(endpoint=collector.url)
        assert recorded([spec("factory")]) == [["factory"]] * 2
        if self.overrides_on_attach:
            assert recorded([spec("factory")], [spec("nearest")]) == [["nearest"]] * 2
            assert recorded([spec("factory")], []) == [[]] * 2

    def test_an_agents_override_stops_at_its_tools(self, provider, collector, mode):
        def summarise_twice():
            self.ask_directly(provider)
            with raindrop.prompt_tools([spec("inner")]):
                self.ask_directly(provider)

        self.answer(self.attached(provider, collector, lookup_that(summarise_twice), tools=[spec("factory")]), mode)
        spans = Spans(collector)
        spans.assert_one_run()
        assert spans.lists == [["factory"], ["summarise"], ["inner"], ["factory"]]
        assert [span.parent_id == spans.tool().span_id for span in spans.models] == [False, True, True, False]

    def test_an_override_takes_the_frameworks_own_tools(self, provider, collector):
        self.answer(self.attached(provider, collector, tools=[self.tool_object(refund), spec("plain")]))
        own, plain = Spans(collector).models[0].tools
        assert (own["name"], plain["name"]) == ("refund", "plain")
        assert "Refund an order" in own["description"]
        assert own["inputSchema"]["properties"]["order"]["type"] == "integer"

    def test_a_bad_override_is_refused_at_set_up(self):
        with pytest.raises(ToolError, match=r"\[1\]"):
            self.create(tools=[spec("good"), 7])

    def test_a_failed_run_ends_every_span(self, provider, collector, mode):
        def outcome(agent):
            try:
                return self.answer(agent, mode)
            except Exception as error:
                return type(error)

        provider.default = Error(400, "No such model")
        plain = outcome(self.build(provider))
        provider.requests.clear()
        assert outcome(self.attached(provider, collector)) == plain
        spans = Spans(collector)
        spans.assert_one_run()
        spans.assert_equal_to_the_wire(provider)
        assert all(map(failed, [*spans.models, *spans.roots]))

    def test_a_failed_tool_ends_every_span(self, provider, collector, mode):
        def jam():
            raise ValueError("The barometer is jammed")

        with suppress(Exception):  # some frameworks tell the model, and others the caller
            self.answer(self.attached(provider, collector, lookup_that(jam)), mode)
        spans = Spans(collector)
        spans.assert_one_run()
        spans.assert_equal_to_the_wire(provider)
        assert failed(tool := spans.of_kind("tool")[0]) and "jammed" in tool.proto.status.message
        assert not any(map(failed, spans.models))

    def test_an_abandoned_stream_ends_every_span(self, provider, collector, stream_mode):
        def slowly(request):
            reply = self.final_answer(request)
            reply.delay = 0.02
            return reply

        async def abandon():
            pieces = self.astream(agent, QUESTION)
            assert await anext(pieces)
            await (asyncio.create_task(pieces.aclose()) if self.closes_in_any_task else pieces.aclose())

        provider.default, agent = slowly, self.attached(provider, collector)
        if stream_mode == "astream":
            asyncio.run(abandon())
        else:
            pieces = self.stream(agent, QUESTION)
            assert next(pieces)
            pieces.close()
        deadline = time.monotonic() + 10
        while not ((spans := Spans(collector)).whole and spans.models) and time.monotonic() < deadline:
            gc.collect(), time.sleep(0.05)
        spans.assert_one_run()
        spans.assert_equal_to_the_wire(provider)
        assert not any(map(failed, spans))
        self.ask_directly(provider)
        assert len(Spans(collector)) == len(spans)

    def test_a_call_between_the_pieces_of_a_stream_is_not_the_agents(self, provider, collector, stream_mode):
        async def consume():
            return [self.ask_directly(provider) async for _ in self.astream(agent, QUESTION)]

        raindrop.init(endpoint=collector.url)
        agent = self.attach(self.create(tools=[spec("factory")]), self.build(provider))
        if stream_mode == "astream":
            pieces = asyncio.run(consume())
        else:
            pieces = [self.ask_directly(provider) for _ in self.stream(agent, QUESTION)]
        assert sorted(Spans(collector).lists) == [["factory"]] * 2 + [["summarise"]] * len(pieces)

    def test_the_gate_holds(self, provider, collector, monkeypatch):
        monkeypatch.setenv("TRACELOOP_TRACE_CONTENT", "false")
        rd = self.create(api_key="key", endpoint=collector.url, tools=[spec("withheld")])
        self.answer(self.attach(rd, self.build(provider)))
        spans = Spans(collector)
        spans.assert_one_run()
        assert spans.lists == [None, None] and len(collector.events) == 1
        sent = b"".join(request.body for request in collector.requests).decode(errors="replace")
        assert [
            text for text in (QUESTION, CITY, FORECAST, ANSWER, "barometer", "About withheld") if text in sent
        ] == []

    def test_withholding_tools_leaves_no_declaration_on_any_span(self, provider, collector):
        rd = self.create(api_key="key", endpoint=collector.url, capture_tools=False)
        self.answer(self.attach(rd, self.build(provider)))
        assert Spans(collector).lists == [None, None]
        sent = b"".join(request.body for request in collector.requests)
        assert b"Refund an order" not in sent and QUESTION.encode() in sent

    def test_a_run_sends_one_event(self, provider, collector, mode):
        rd = self.create(api_key="key", endpoint=collector.url, user_id="u7", convo_id="c1")
        self.answer(self.attach(rd, self.build(provider)), mode)
        spans = Spans(collector)
        (event,) = collector.events
        assert (event["user_id"], event["ai_data"]["convo_id"]) == ("u7", "c1")
        assert QUESTION in event["ai_data"]["input"] and ANSWER in event["ai_data"]["output"]
        assert event["ai_data"]["model"]
        assert {span.attributes[ASSOCIATION + "event_id"] for span in spans} == {event["event_id"], rd.last_event_id}
        tokens = sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in spans)
        assert event["properties"].get("ai.usage.prompt_tokens", 0) == tokens
        assert tokens == 22 or "stream" in mode  # a chat stream has usage only if it asks
        assert {request.headers["authorization"] for request in collector.requests} == {"Bearer key"}
