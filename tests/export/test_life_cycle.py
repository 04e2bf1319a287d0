"""Whole programs, each in a process of its own."""

import pytest

from support.programs import names


def test_exit_delivers_what_is_queued_open_or_made_by_a_later_hook(run, collector):
    done = run("""
        import atexit
        atexit.register(work, "late")  # This runs after all of our hooks.
        raindrop.init("key", endpoint=URL)
        work("queued")
        raindrop.begin("u7", "open", input="Hi")
    """)
    assert names(collector) == ["late", "open.workflow", "queued"]
    assert [event["is_pending"] for event in collector.events] == [True]
    assert collector.spans[0].resource["service.name"] == "app.py"
    assert done.stderr == ""


def test_a_first_span_made_at_exit_arrives(run, collector):
    done = run(
        "raindrop.init(); import atexit; atexit.register(work, 'last')", OTEL_EXPORTER_OTLP_ENDPOINT=collector.url
    )
    assert (names(collector), done.stderr) == (["last"], "")


def test_exit_is_bounded_when_the_collector_hangs(run, collector):
    collector.default = "hang"
    program = """
        raindrop.init(endpoint=URL)
        raindrop.export.queues.EXIT_SECONDS = 0.3
        work("a"), work("b")
    """
    done = run(program, OTEL_EXPORTER_OTLP_TIMEOUT="3600")
    assert f"exiting with 2 spans not delivered to {collector.url}" in done.stderr


def test_a_forked_child_exports_its_own_spans_once(run, collector):
    run("""
        raindrop.init("key", endpoint=URL)
        work("sent")
        assert raindrop.flush()
        work("queued")
        raindrop.track("u7", "queued")
        for name in "abc":
            if not os.fork():
                work(name)
                sys.exit()
        for _ in "abc":
            os.wait()
        work("after")
        assert raindrop.flush()
    """)
    assert names(collector) == ["a", "after", "b", "c", "queued", "sent"]
    assert len({span.span_id for span in collector.spans}) == 6
    assert len({request.port for request in collector.accepted("traces")}) == 4
    assert len(collector.events) == 1


def test_a_fork_during_the_first_delivery_is_safe(run, collector):
    run("""
        raindrop.init(endpoint=URL)
        work("parent")
        for number in range(6):
            raindrop.export.queues.flush_all(0.002)
            if not os.fork():
                work(number)
                os._exit(0 if raindrop.flush() else 1)
        assert [os.wait()[1] for _ in range(6)] == [0] * 6
    """)
    assert names(collector) == [*"012345", "parent"]


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_workers_of_multiprocessing_lose_nothing(run, collector, method):
    run(f"""
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor
        raindrop.init("key", endpoint=URL)

        def turn(name):
            raindrop.track("u7", str(name))
            work(name)

        def left_open():
            raindrop.begin("u7", "open")

        if __name__ == "__main__":
            context = multiprocessing.get_context("{method}")
            work("parent")
            with context.Pool(2) as pool:
                pool.map(turn, range(6))
            with ProcessPoolExecutor(1, context) as executor:
                executor.submit(turn, "executor").result()
            process = context.Process(target=left_open)
            process.start()
            process.join()
    """)
    assert names(collector) == [*"012345", "executor", "open.workflow", "parent"]
    assert sorted(event["event"] for event in collector.events) == [*"012345", "executor", "open"]


def test_a_pool_waits_only_once_for_a_collector_that_is_down(run, collector):
    collector.stop()
    done = run("""
        import multiprocessing
        raindrop.init(endpoint=URL)
        raindrop.export.queues.EXIT_SECONDS = 0.5
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(len(pool.map_async(work, range(200)).get(timeout=50)))
    """)
    assert done.stdout == "200\n"


def test_the_application_keeps_its_provider_and_its_sampling_is_not_ours(run, collector):
    done = run("""
        from openai import OpenAI
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider, sampling

        raindrop.init("key", endpoint=URL)
        assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
        trace.set_tracer_provider(mine := TracerProvider(sampling.ParentBasedTraceIdRatio(0.1)))
        assert trace.get_tracer_provider() is mine
        client = OpenAI()
        for _ in range(40):
            with trace.get_tracer("app").start_as_current_span("request") as span:
                client.chat.completions.create(model="m", messages=[])
                print(f"{span.get_span_context().trace_id:032x}")
    """)
    assert [span.name for span in collector.spans] == ["chat m"] * 40
    assert [span.trace_id for span in collector.spans] == done.stdout.split()


def test_the_standard_sampler_variables_apply(run, collector):
    variables = {"OTEL_TRACES_SAMPLER": "traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0.1"}
    run("raindrop.init(); [work(n) for n in range(2000)]", OTEL_EXPORTER_OTLP_ENDPOINT=collector.url, **variables)
    assert 100 < len(collector.spans) < 300


def test_start_up_loads_no_provider_sdk_and_no_heavy_http_stack(run, collector):
    done = run("""
        raindrop.init("key", endpoint=URL)
        assert not {"google.protobuf", "urllib3"} & sys.modules.keys()
        work("a")
        assert raindrop.flush()
        print(*{"openai", "anthropic", "boto3", "pydantic", "requests", "grpc"} & sys.modules.keys())
    """)
    assert (done.stdout, names(collector)) == ("\n", ["a"])
