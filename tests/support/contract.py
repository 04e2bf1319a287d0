"""What every seam promises, in each of its SDK's call styles. A seam's tests subclass `SeamContract`."""

import asyncio
import copy
import gc
import inspect
import json
import threading
from contextlib import AsyncExitStack, aclosing

import pytest
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import raindrop
from raindrop import testing
from support.oracle import recorded_tools
from support.provider import Call, Error, Hangup, Reply

SCHEMA = {"type": "object", "properties": {"z": {"type": "string"}, "a": {"type": "integer"}}, "required": ["z"]}
ARGUMENTS = {"z": "é\n", "a": 1}
ANSWER = Reply("One moment", [Call("refund", ARGUMENTS, id="call_1")], id="resp_1")
OUTCOME = "raindrop.call.outcome"
VARYING_HEADERS = {"authorization", "idempotency-key"}
VARYING_HEADERS |= {"x-amz-date", "x-amzn-trace-id", "amz-sdk-invocation-id", "amz-sdk-request"}


def style(function):
    """Marks a method `(self, client, request)` as a call style. An async one gets the async client.

    One that streams is a generator: it yields the SDK's stream object, then each event. Any other returns its result.
    """
    function.is_style = True
    return function


def for_styles_where(applies):
    def mark(test):
        test.applies = applies
        return test

    return mark


def is_async(function):
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


def streams(function):
    return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)


class Caller:
    """Runs one style on one client, sync or async, through one interface."""

    def __init__(self, method, client):
        self.method, self.client = method, client

    async def items(self, request):
        result = self.method(self.client, request)
        if inspect.isasyncgen(result):
            async with aclosing(result):
                async for item in result:
                    yield item
        elif inspect.isgenerator(result):
            for item in result:
                yield item
        else:
            yield await result if inspect.isawaitable(result) else result

    async def __call__(self, request):
        """All that the caller saw, in a comparable form; an exception comes last."""
        seen = []
        try:
            async for item in self.items(request):
                seen.append(snapshot(item))
        except Exception as error:
            seen.append((type(error), str(error)))
        return seen

    async def succeed(self, request):
        return [item async for item in self.items(request)]


def snapshot(value):
    if isinstance(value, list | tuple):
        return [snapshot(each) for each in value]
    if isinstance(value, dict):
        return {key: snapshot(each) for key, each in value.items()}
    if hasattr(value, "model_dump"):
        return type(value).__qualname__, value.model_dump(warnings=False)
    return value if isinstance(value, str | bytes | int | float | None) else type(value)


def raised(seen):
    return isinstance(seen[-1], tuple) and isinstance(seen[-1][0], type)


def on_the_wire(requests):
    return [
        (each.path, each.body, {name: value for name, value in each.headers.items() if name not in VARYING_HEADERS})
        for each in requests
    ]


def only(calls):
    assert len(calls) == 1
    return calls[0]


async def collected(calls, count):
    """Waits for the spans of dropped streams, which end in a collection or in the loop's generator clean-up."""
    for _ in range(200):
        if len(calls) >= count:
            break
        gc.collect()
        await asyncio.sleep(0.002)
    return calls


class SeamContract:
    """A subclass gives the methods that raise NotImplementedError, and its `@style` methods.

    Set an inherited style to None to drop it, and likewise a test of something that the SDK does not have.
    """

    format: str  # `raindrop.request.format`
    provider_name: str  # `gen_ai.provider.name`
    model = "model-1"
    answer = ANSWER
    events_to_first_text = 2  # how many of the format's events it takes to say the first words

    def connect(self, url, retries):
        """A client that tries `retries` more times. If it is a context manager, it is entered."""
        raise NotImplementedError

    def connect_async(self, url, retries):
        raise NotImplementedError

    def declare(self, name, description, schema):
        """One tool, as this SDK takes it."""
        raise NotImplementedError

    def request(self, tools=None, text="Refund order 7"):
        """What the styles get. With `tools` None it declares none; otherwise it holds that very object if it can."""
        raise NotImplementedError

    def with_extra_body(self, request, tools):
        """The request, with `tools` given by the SDK's way around its own parameters."""
        return {**request, "extra_body": {"tools": tools}}

    def tools(self, *names):
        return [self.declare(name, f"Does {name}", copy.deepcopy(SCHEMA)) for name in names]

    def pytest_generate_tests(self, metafunc):
        styles = {name: each for name, each in inspect.getmembers(type(self)) if hasattr(each, "is_style")}
        if "method_name" in metafunc.fixturenames:
            applies = getattr(metafunc.function, "applies", callable)
            metafunc.parametrize("method_name", [name for name, each in styles.items() if applies(each)])

    @pytest.fixture
    async def caller_with(self, provider, method_name):
        method = getattr(self, method_name)
        provider.default = self.answer
        gc.freeze()  # so that a collection walks only what this test made
        async with AsyncExitStack() as stack:

            async def make(retries):
                client = (self.connect_async if is_async(method) else self.connect)(provider.url, retries)
                if is_async(method) and hasattr(client, "__aenter__"):
                    client = await stack.enter_async_context(client)
                elif hasattr(client, "__enter__"):
                    client = stack.enter_context(client)
                return Caller(method, client)

            yield make
        gc.unfreeze()

    @pytest.fixture
    async def caller(self, caller_with):
        return await caller_with(0)

    async def compare(self, caller, provider, make_request, *script):
        """Makes the call untraced and then traced: the provider and the caller must see no difference."""
        runs = []
        for traced in (False, True):
            provider.requests.clear()
            provider.script(*script)
            async with AsyncExitStack() as stack:
                calls = stack.enter_context(testing.capture()) if traced else None
                runs.append((await caller(make_request()), on_the_wire(provider.requests)))
        assert runs[1] == runs[0]
        call = only(calls)
        assert recorded_tools(call.attributes) == provider.last.tools
        return call, runs[1][0]

    async def test_a_call_is_one_exact_span_and_is_not_changed(self, caller, provider):
        tools = self.tools("refund", "lookup")
        before = copy.deepcopy(tools)
        call, seen = await self.compare(caller, provider, lambda: self.request(tools))
        assert not raised(seen)
        assert tools == before
        assert (call.tool_names, call.called, call.model) == (["refund", "lookup"], ["refund"], self.model)
        assert list(call.tools[0].input_schema["properties"]) == ["z", "a"]
        expected = {
            "raindrop.request.format": self.format,
            "raindrop.tools.capture": "exact",
            "gen_ai.provider.name": self.provider_name,
            "gen_ai.usage.input_tokens": 11,
            "gen_ai.usage.output_tokens": 7,
            OUTCOME: "complete",
        }
        assert {name: call.attributes.get(name) for name in expected} == expected
        assert (call.source, call.record.error) == (None, None)
        assert json.loads(call.record.body) == provider.last.json
        assert "Refund order 7" in call.attributes["gen_ai.input.messages"]
        text, tool_call = only(json.loads(call.attributes["gen_ai.output.messages"]))["parts"]
        assert (text["content"], tool_call["arguments"]) == ("One moment", ARGUMENTS)

    async def test_no_tools_many_tools_and_a_list_edited_in_place(self, caller, provider):
        tools = self.tools("refund")
        with testing.capture() as calls:
            await caller.succeed(self.request())
            await caller.succeed(self.request(tools))
            tools[0].update(self.declare("refund", "Edited", SCHEMA))
            await caller.succeed(self.request(tools))
            tools += self.tools(*(f"tool_{number}" for number in range(299)))
            await caller.succeed(self.request(tools))
        assert [recorded_tools(call.attributes) for call in calls] == [each.tools for each in provider.requests]
        assert [len(call.tools) for call in calls] == [0, 1, 1, 300]
        assert [call.tools[0].description for call in calls[1:3]] == ["Does refund", "Edited"]

    async def test_a_generator_of_tools_is_left_to_the_sdk(self, caller, provider):
        call, _ = await self.compare(caller, provider, lambda: self.request(t for t in self.tools("refund", "lookup")))
        assert call.tool_names == provider.last.tool_names

    async def test_extra_body_wins_as_it_does_on_the_wire(self, caller, provider):
        request = self.with_extra_body(self.request(self.tools("lookup")), self.tools("refund"))
        call, _ = await self.compare(caller, provider, lambda: request)
        assert call.tool_names == ["refund"]

    async def test_an_http_error_or_a_lost_connection_fails_the_span(self, caller, provider):
        for failure in (Error(400, "No such model"), Hangup()):
            call, seen = await self.compare(caller, provider, lambda: self.request(self.tools("refund")), failure)
            assert raised(seen)
            assert (call.tool_names, call.attributes[OUTCOME]) == (["refund"], "failed")
            assert call.attributes["error.type"]
            if isinstance(failure, Error):
                assert call.attributes["http.response.status_code"] == 400
                assert "No such model" in call.record.error

    async def test_retries_are_one_call(self, caller_with, provider):
        caller = await caller_with(2)
        call, _ = await self.compare(caller, provider, lambda: self.request(self.tools("refund")), *[Error(503)] * 2)
        assert len(provider.requests) == 3
        assert (call.called, call.attributes[OUTCOME], call.record.error) == (["refund"], "complete", None)
        assert "http.response.status_code" not in call.attributes

    async def test_a_compressed_answer_is_read(self, caller, provider):
        answer = Reply(**{**vars(self.answer), "gzip": True})
        call, _ = await self.compare(caller, provider, lambda: self.request(self.tools("refund")), answer)
        assert (call.called, call.attributes[OUTCOME]) == (["refund"], "complete")

    async def test_a_cut_connection_fails_the_span(self, caller, provider):
        answer = Reply("One moment", id="resp_1", cut_at=2)
        call, seen = await self.compare(caller, provider, lambda: self.request(self.tools("refund")), answer)
        assert raised(seen)
        assert (call.tool_names, call.attributes[OUTCOME]) == (["refund"], "failed")

    @for_styles_where(streams)
    async def test_a_stream_without_its_last_event_is_incomplete(self, caller, provider):
        answer = Reply("One moment", id="resp_1", end_at=2)
        call, _ = await self.compare(caller, provider, lambda: self.request(self.tools("refund")), answer)
        assert (call.tool_names, call.attributes[OUTCOME]) == (["refund"], "incomplete")

    @for_styles_where(streams)
    async def test_an_abandoned_stream_keeps_its_tools_and_partial_output(self, caller, provider):
        provider.script(*[Reply("Partial output", hold=threading.Event(), hold_at=self.events_to_first_text)] * 2)
        with testing.capture() as calls:
            for stop_at in ("Partial", ""):  # after the first text, and before reading anything
                async with aclosing(caller.items(self.request(self.tools("refund")))) as items:
                    async for item in items:
                        if stop_at in str(snapshot(item)):
                            break
                del item, items
                await collected(calls, len(provider.requests))
        assert [call.tool_names for call in calls] == [["refund"]] * len(provider.requests)
        assert {(call.attributes[OUTCOME], call.record.error) for call in calls} == {("incomplete", None)}
        assert "Partial" in calls[0].attributes["gen_ai.output.messages"]

    @for_styles_where(is_async)
    async def test_a_cancelled_call_is_not_a_failure(self, caller, provider):
        provider.script(Reply(hold=threading.Event()))
        with testing.capture() as calls:
            task = asyncio.create_task(caller.succeed(self.request(self.tools("refund"))))
            while not provider.requests and not task.done():
                await asyncio.sleep(0.001)
            await asyncio.sleep(0.01)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
        call = only(calls)
        assert (call.tool_names, call.attributes[OUTCOME], call.record.error) == (["refund"], "cancelled", None)

    async def test_wrap_captures_one_client_and_its_override_changes_no_request(self, caller_with, provider):
        wrapped, other, exporter = await caller_with(0), await caller_with(0), InMemorySpanExporter()
        client = raindrop.Raindrop(exporter=exporter, auto_instrument=False)
        assert client.wrap(wrapped.client, tools=[{"name": "shown", "parameters": SCHEMA}]) is wrapped.client
        for caller in (wrapped, other):
            await caller.succeed(self.request(self.tools("withheld")))
        client.flush()
        attributes = only(exporter.get_finished_spans()).attributes
        assert [tool["name"] for tool in recorded_tools(attributes)] == ["shown"]
        assert "withheld" not in str(dict(attributes))
        assert provider.requests[0].body == provider.requests[1].body

    async def test_with_content_off_nothing_of_the_request_is_recorded(self, caller, provider, monkeypatch):
        monkeypatch.setenv("TRACELOOP_TRACE_CONTENT", "false")
        provider.script(Reply("MARKER", [Call("MARKER", {"z": "MARKER"})]), Error(400, "You sent MARKER"))
        with testing.capture() as calls:
            for _ in range(2):
                await caller(self.request(self.tools("MARKER"), text="MARKER"))
        begun = sorted(calls, key=lambda call: call.record.start_ns)  # a stream that is left open ends last
        assert [(call.tools, call.attributes[OUTCOME]) for call in begun] == [(None, "complete"), (None, "failed")]
        assert "MARKER" not in repr(calls.spans)
