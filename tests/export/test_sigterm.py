"""SIGTERM brings a flush, and then the same end as without us."""

import signal
import urllib.request

import pytest

from support.programs import names

FIVE = [*"01234"]
KILLED = -signal.SIGTERM
# With this, nothing leaves our queue unless it is flushed.
HELD = {"OTEL_BSP_SCHEDULE_DELAY": "1000000"}


def terminate_when_ready(process):
    assert process.stdout.readline() == "ready\n", process.stderr.read()
    process.terminate()
    return process.communicate(timeout=60)


@pytest.mark.parametrize(
    "set_up",
    [
        "raindrop.init(endpoint=URL)",
        "raindrop.init(tracer_provider=own_provider())",
        "raindrop.init(); from opentelemetry import trace; trace.set_tracer_provider(own_provider())",
        "import threading; thread = threading.Thread(target=lambda: raindrop.init(endpoint=URL)); "
        "thread.start(); thread.join()",
    ],
    ids=["our queue", "a named provider", "the global provider", "init on another thread"],
)
def test_a_plain_worker_delivers_and_then_dies_of_the_signal(run, collector, set_up):
    program = f"""
        {set_up}
        try:
            for number in range(5):
                work(number)
            raindrop.begin("u7", "open")
            print("ready", flush=True)
            wait_for_a_signal()
        finally:
            print("SIGTERM does not unwind the stack")
    """
    process = run.start(program, **HELD)
    assert terminate_when_ready(process) == ("", "")
    assert (process.returncode, names(collector)) == (KILLED, [*FIVE, "open.workflow"])


def test_uvicorn_imports_the_application_under_its_own_handler(run, collector, listener):
    program = """
        raindrop.init(endpoint=URL)

        async def app(scope, receive, send):
            if scope["type"] == "http":
                for number in range(5):
                    work(number)
                await send({"type": "http.response.start", "status": 200})
                await send({"type": "http.response.body"})
    """
    descriptor = listener.fileno()
    server = run.start(program, "-m", "uvicorn", "app:app", "--fd", str(descriptor), pass_fds=[descriptor], **HELD)
    urllib.request.urlopen(f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=60).close()
    server.terminate()
    assert "Finished server process" in server.communicate(timeout=60)[1]
    assert (server.returncode, names(collector)) == (KILLED, FIVE)


@pytest.mark.parametrize("order", ["install(); raindrop.init(endpoint=URL)", "raindrop.init(endpoint=URL); install()"])
def test_the_programs_handler_runs_and_finds_the_default_before_it(run, collector, order):
    program = f"""
        def handle(number, frame):
            work("in the handler")
            signal.signal(number, previous)
            signal.raise_signal(number)
            print("still alive")

        def install():
            global previous
            assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
            previous = signal.signal(signal.SIGTERM, handle)
            assert previous is signal.SIG_DFL

        {order}
        assert signal.getsignal(signal.SIGTERM) is handle
        signal.raise_signal(signal.SIGTERM)
    """
    assert run(program, status=KILLED, **HELD).stdout == ""
    assert names(collector) == ["in the handler"]


def test_asyncios_handler_runs_and_ours_is_back_when_the_loop_closes(run, collector):
    program = """
        import asyncio
        raindrop.init(endpoint=URL)

        async def main():
            stop = asyncio.Event()
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
            signal.raise_signal(signal.SIGTERM)
            await stop.wait()

        asyncio.run(main())
        work("after the loop")
        signal.raise_signal(signal.SIGTERM)
    """
    run(program, status=KILLED, **HELD)
    assert names(collector) == ["after the loop"]


@pytest.mark.parametrize(
    "before",
    ["signal.signal(signal.SIGTERM, signal.SIG_IGN)", "import faulthandler; faulthandler.register(signal.SIGTERM)"],
    ids=["ignored", "handled in native code"],
)
def test_a_program_that_survives_the_signal_still_does(run, before):
    done = run(f"{before}; raindrop.init(endpoint=URL); signal.raise_signal(signal.SIGTERM); print('alive')")
    assert done.stdout == "alive\n"


def test_the_first_process_of_a_container_keeps_the_default_and_its_children_do_not(run, collector):
    program = """
        from signal import getsignal
        getpid, first = os.getpid, os.getpid()
        os.getpid = lambda: 1 if getpid() == first else getpid()
        raindrop.init(endpoint=URL)
        assert getsignal(signal.SIGTERM) is signal.SIG_DFL
        if not os.fork():
            work("child")
            signal.raise_signal(signal.SIGTERM)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == -signal.SIGTERM
    """
    run(program, **HELD)
    assert names(collector) == ["child"]


def test_spans_do_not_linger_while_the_main_thread_cannot_take_our_handler(run, collector):
    program = """
        import threading

        def main():
            time.sleep(0.2)  # The main thread is asleep by then.
            raindrop.init(endpoint=URL)
            work("sent at once")

        threading.Thread(target=main).start()
        time.sleep(100)  # This must be one sleep, since a main thread that wakes takes our handler.
    """
    run.start(program, **HELD)
    collector.wait_for_a_request()
    assert names(collector) == ["sent at once"]


@pytest.mark.parametrize("destination", ["endpoint=URL", "tracer_provider=own_provider()"])
def test_the_flush_is_bounded_when_the_collector_hangs(run, collector, destination):
    collector.default = "hang"
    program = f"""
        raindrop.init({destination})
        raindrop.lifecycle.sigterm.FLUSH_SECONDS = 0.3
        work("a")
        signal.raise_signal(signal.SIGTERM)
    """
    done = run(program, status=KILLED, OTEL_EXPORTER_OTLP_TIMEOUT="3600")
    assert ("exiting with 1 spans not delivered" in done.stderr) == (destination == "endpoint=URL")


def test_a_signal_in_the_middle_of_a_providers_export_lets_it_finish(run):
    program = """
        from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter

        class Interrupted(SpanExporter):
            def export(self, spans):
                signal.raise_signal(signal.SIGTERM)
                print("exported", flush=True)

        raindrop.init(processor=BatchSpanProcessor(Interrupted()))
        work("a")
        raindrop.flush()
        print("still alive")
    """
    assert run(program, status=KILLED).stdout == "exported\n"


def test_a_child_that_is_terminated_as_it_is_forked_still_dies(run, collector):
    program = """
        raindrop.init(endpoint=URL)
        work("parent")
        for _ in range(20):
            if not (child := os.fork()):
                time.sleep(20)
                os._exit(0)
            os.kill(child, signal.SIGTERM)
            assert os.waitstatus_to_exitcode(os.wait()[1]) == -signal.SIGTERM
    """
    run(program, **HELD)
    assert names(collector) == ["parent"]
