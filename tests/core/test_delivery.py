"""When a span reaches its destination, and that waiting in a queue changes nothing in it."""

import functools
import gc
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider, sampling
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import raindrop
from support.core import HELLO, ask, listed, run_python, spec
from support.provider import Call, Raw, Reply

NEVER = 600_000


@pytest.fixture
def exporter():
    return InMemorySpanExporter()


@pytest.fixture
def batched(exporter):
    """Starts capture on a provider with the stock batch processor, and returns both."""
    made = []

    def start(*, options=None, sampler=None, **batch):
        made.append(shared := TracerProvider(sampler, shutdown_on_exit=False))
        processor = BatchSpanProcessor(exporter, **{"schedule_delay_millis": NEVER, **batch})
        shared.add_span_processor(processor)
        raindrop.init(tracer_provider=shared, **options or {})
        return shared, processor

    yield start
    for shared in made:
        shared.shutdown()


@pytest.fixture
def endpoint(collector, monkeypatch):
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", str(NEVER))
    raindrop.init(endpoint=collector.url)
    return collector


def lists(exporter):
    return [listed(span) for span in exporter.get_finished_spans()]


def eventually(found, expected):
    deadline = time.monotonic() + 20
    while found() != expected and time.monotonic() < deadline:
        time.sleep(0.01)
    assert found() == expected


@pytest.mark.parametrize("stream", [False, True])
def test_a_list_edited_after_its_call_is_recorded_as_sent(client, provider, endpoint, stream):
    provider.default = Reply(calls=[Call("refund", {"order": 7}, id="c")], id="r")
    for _ in range(2):
        tools = [spec("refund")]
        list(ask(client, tools=tools, stream=stream, temperature=0.5))
        tools[0]["function"]["name"] = "edited"
    ended = time.time_ns()
    assert raindrop.flush()
    first, second = endpoint.spans
    assert (first.name, first.attributes) == (second.name, second.attributes)
    assert second.tool_names == provider.last.tool_names == ["refund"]
    assert second.proto.end_time_unix_nano <= ended


def test_the_gate_and_the_scope_are_those_of_the_call(client, endpoint, monkeypatch):
    ask(client, "first")
    with raindrop.prompt_tools([spec("shown")]):
        ask(client, "hidden")
    monkeypatch.setenv("TRACELOOP_TRACE_CONTENT", "false")
    ask(client, "private")
    monkeypatch.delenv("TRACELOOP_TRACE_CONTENT")
    with raindrop.prompt_tools([spec("later")]):
        assert raindrop.flush()
    assert [span.tool_names for span in endpoint.spans] == [["first"], ["shown"], None]


@pytest.mark.parametrize("method", ["force_flush", "shutdown"])
@pytest.mark.parametrize("of_processor", [False, True])
def test_the_applications_own_flush_delivers_what_waits(client, batched, exporter, method, of_processor):
    end = getattr(batched()[of_processor], method)
    for name in "abc":
        ask(client, name)
    end()
    assert lists(exporter) == [["a"], ["b"], ["c"]]


def test_the_stock_timer_delivers_what_waits(client, batched, exporter):
    batched(schedule_delay_millis=300)
    for name in "abc":
        ask(client, name)
    eventually(lambda: lists(exporter), [["a"], ["b"], ["c"]])


@pytest.mark.parametrize("size", [1, 2, 3, 6])
def test_a_stock_batch_leaves_as_soon_as_it_would_be_full(client, batched, exporter, size):
    batched(max_export_batch_size=size)
    for index in range(size):
        ask(client, f"t{index}")
    eventually(lambda: len(lists(exporter)), size)


def test_our_timer_delivers_calls_from_many_threads_with_no_flush(client, collector, monkeypatch):
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "5")
    raindrop.init(endpoint=collector.url)
    names = [f"t{index:03}" for index in range(200)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: ask(client, name), names))
    eventually(lambda: sorted(span.tool_names[0] for span in collector.spans), names)


def test_a_span_has_the_parent_and_the_times_of_its_call(client, provider, batched, exporter):
    tracer = batched()[0].get_tracer("app")
    provider.default = Reply(delay=0.01)
    with tracer.start_as_current_span("request") as request, raindrop.task_span("step"):
        ask(client, "a")
    with tracer.start_as_current_span("other") as other:
        list(ask(client, "b", stream=True))
    ask(client, "c")
    with tracer.start_as_current_span("flusher"):
        assert raindrop.flush()
    a, step, _, b, _, c = exporter.get_finished_spans()
    assert (a.parent, step.parent, b.parent, c.parent) == (step.context, request.context, other.context, None)
    assert other.start_time <= b.start_time <= b.end_time - 10_000_000 <= other.end_time


def test_a_call_under_a_span_that_is_not_sampled_gives_none(client, batched, exporter):
    batched()
    ask(client, "a")
    with trace.use_span(trace.NonRecordingSpan(trace.SpanContext(1, 1, is_remote=True))):
        ask(client, "unsampled")
    assert raindrop.flush()
    assert lists(exporter) == [["a"]]


def test_the_applications_own_sampler_is_asked_before_the_request_is_sent(client, provider, batched):
    sent = []

    class Own(sampling.StaticSampler):
        def should_sample(self, *args, **kwargs):
            sent.append(len(provider.requests))
            return super().should_sample(*args, **kwargs)

    batched(sampler=sampling.ParentBased(Own(sampling.Decision.RECORD_AND_SAMPLE)))
    ask(client), ask(client)
    assert sent == [0, 1]


def test_anthropic_sends_the_ids_of_our_span(provider, batched, exporter):
    shared, _ = batched()
    client = anthropic.Anthropic(base_url=provider.url, open_telemetry={"tracer_provider": shared})
    for _ in range(2):
        client.messages.create(model="m", max_tokens=1, messages=HELLO)
    assert raindrop.flush()
    sent = [int(request.headers["traceparent"].split("-")[2], 16) for request in provider.requests]
    assert [span.context.span_id for span in exporter.get_finished_spans()] == sent


@pytest.mark.parametrize("on_class", [False, True])
@pytest.mark.parametrize("hook", ["on_start", "on_end"])
def test_a_stock_processor_with_a_patched_hook_is_called_in_the_call(client, batched, monkeypatch, hook, on_class):
    seen, (_, processor) = [], batched()
    target = BatchSpanProcessor if on_class else processor
    original = getattr(target, hook)

    @functools.wraps(original)
    def patched(*args, **kwargs):
        seen.append(name)
        return original(*args, **kwargs)

    monkeypatch.setattr(target, hook, patched)
    for name in "abc":
        ask(client, name)
    assert seen == list("abc")


def test_a_shutdown_by_the_garbage_collector_delivers_what_waits(client, batched, exporter):
    shared, _ = batched()
    for name in "abc":
        list(ask(client, name, stream=True))
    cycle = type("Owner", (), {"__del__": lambda _: shared.shutdown()})()
    cycle.itself = cycle
    del cycle
    gc.collect()
    assert lists(exporter) == [["a"], ["b"], ["c"]]


def test_a_processor_that_is_added_later_gets_each_span_as_its_call_ends(client, batched):
    seen = []

    class Watching(SpanProcessor):
        def on_end(self, span):
            seen.append(listed(span))

    shared, _ = batched()
    ask(client, "a"), ask(client, "b")
    shared.add_span_processor(Watching())
    ask(client, "c")
    assert seen[-1] == ["c"]


@pytest.mark.parametrize("option", ["scrub", "span_postprocess_callback"])
def test_the_programs_own_functions_run_in_the_call(client, batched, option):
    threads = []
    batched(options={option: lambda given: threads.append(threading.current_thread()) or given})
    ask(client, "a")
    threads.clear()
    ask(client, "b")
    assert set(threads) == {threading.current_thread()}


def test_a_failed_call_carries_the_tools_of_the_turn_before(client, provider, endpoint):
    ask(client)
    added = {"type": "additional_tools", "role": "developer", "tools": [{"type": "function", "name": "refund"}]}
    earlier = client.responses.create(model="m", input=[added, *HELLO])
    provider.script(Raw({"error": {"message": "no"}}, status=400))
    with pytest.raises(openai.BadRequestError):
        client.responses.create(model="m", input="more", previous_response_id=earlier.id)
    assert raindrop.flush()
    assert [span.tool_names for span in endpoint.spans] == [[], ["refund"], ["refund"]]


@pytest.mark.parametrize("around", [raindrop.task_span, raindrop.begin])
def test_a_streams_error_is_not_quoted_by_the_span_around_it(client, provider, endpoint, around):
    ask(client)
    provider.script(Raw([b'data: {"error": {"message": "bad schema for hidden"}}\n\n'], "text/event-stream"))
    with pytest.raises(openai.APIError, match="hidden"), around("name"), raindrop.prompt_tools([]):
        list(ask(client, "hidden", stream=True))
    assert raindrop.flush()
    assert len(endpoint.spans) == 3
    assert not any(b"hidden" in request.body for request in endpoint.requests)


@pytest.mark.parametrize("way", ["ours", "stock"])
def test_what_waits_at_a_fork_or_an_exit_is_sent_once(provider, collector, way):
    source = """
        import os, sys, openai, raindrop
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace import TracerProvider, export
        from support.core import ask

        model, url, way = sys.argv[1:]
        shared = TracerProvider()
        shared.add_span_processor(export.BatchSpanProcessor(OTLPSpanExporter(url + "/v1/traces")))
        raindrop.init(**{"endpoint": url} if way == "ours" else {"tracer_provider": shared})

        def calls(*names):
            for name in names:
                ask(openai.OpenAI(base_url=model), name)

        calls("a", "b")
        if os.fork():
            assert os.wait()[1] == 0
        else:
            calls("c", "d")
    """
    run_python(source, provider.url + "/v1", collector.url, way, env={"OTEL_BSP_SCHEDULE_DELAY": str(NEVER)})
    assert sorted(span.tool_names[0] for span in collector.spans) == ["a", "b", "c", "d"]


@pytest.mark.parametrize("workers", ["ProcessPoolExecutor", "Pool"])
def test_a_worker_of_multiprocessing_delivers_all_its_calls(provider, collector, workers):
    source = """
        import multiprocessing, sys, openai, raindrop
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import Pool
        from support.core import ask

        def work(name):
            ask(openai.OpenAI(base_url=sys.argv[1]), name)

        multiprocessing.set_start_method("fork")
        raindrop.init(endpoint=sys.argv[2])
        with globals()[sys.argv[3]](1) as pool:
            list(pool.map(work, "abc"))
    """
    run_python(source, provider.url + "/v1", collector.url, workers, env={"OTEL_BSP_SCHEDULE_DELAY": str(NEVER)})
    assert [span.tool_names for span in collector.spans] == [["a"], ["b"], ["c"]]
