"""Under gevent, spans are delivered and nothing hangs, whenever the program patches."""

import signal
import urllib.request

import pytest

from support.programs import names

PATCH = "from gevent import monkey; monkey.patch_all()"
INIT = "raindrop.init(endpoint=URL)"
STREAMS = """
        import gc, gevent, openai
        client = openai.OpenAI()

        def stream(read):
            chunks = client.chat.completions.create(model="m", messages=[], stream=True)
            return list(chunks) if read else next(chunks)

        gevent.joinall([gevent.spawn(stream, read) for read in (True, True, False)], raise_error=True)
        gc.collect()
        assert raindrop.flush()
        stream(True)
"""


@pytest.mark.parametrize("set_up", [f"{PATCH}; {INIT}", f"{INIT}; {PATCH}"], ids=["patch first", "init first"])
def test_streams_are_delivered(run, collector, set_up):
    done = run(f"\n        {set_up}{STREAMS}")
    assert (names(collector), done.stderr) == (["chat m"] * 4, "")


def test_under_raindrop_run(run):
    done = run(f"\n        {PATCH}{STREAMS}", "-m", "raindrop_playground", "run", "app.py")
    assert "recorded 4 model calls" in done.stderr
    assert "Traceback" not in done.stderr


def test_patching_while_our_thread_is_running(run, collector):
    program = f"""
        {INIT}
        raindrop.export.batch._IDLE_SECONDS = 0.2
        work("before")
        {PATCH}
        for name in ("on the old thread", "on a greenlet"):
            work(name)
            assert raindrop.flush()
            time.sleep(0.5)
    """
    # The span is held back, since an upload before the patch would import ssl, and gevent warns of that.
    done = run(program, OTEL_BSP_SCHEDULE_DELAY="1000000")
    assert (names(collector), done.stderr) == (["before", "on a greenlet", "on the old thread"], "")


def test_a_fork_does_not_repeat_what_the_parent_has_queued(run, collector):
    done = run(f"""
        {PATCH}; {INIT}
        work("parent")
        if not os.fork():
            work("child")
            time.sleep(0.7)
            sys.exit()
        os.wait()
    """)
    assert (names(collector), done.stderr) == (["child", "parent"], "")


def test_sigterm_while_the_event_loop_runs(run, collector):
    program = f"""
        {PATCH}; {INIT}
        work("a")
        time.sleep(0.01)
        print("ready", flush=True)
        wait_for_a_signal()
    """
    process = run.start(program, OTEL_BSP_SCHEDULE_DELAY="1000000")
    assert process.stdout.readline() == "ready\n"
    process.terminate()
    assert process.communicate(timeout=60) == ("", "")
    assert (process.returncode, names(collector)) == (-signal.SIGTERM, ["a"])


def test_gunicorn_with_a_preloaded_application(run, collector, listener):
    program = f"""
        {INIT}
        work("master")

        def app(environ, start_response):
            import openai
            list(openai.OpenAI().chat.completions.create(model="m", messages=[], stream=True))
            start_response("200 OK", [])
            return []
    """
    descriptor = listener.fileno()
    options = ["-k", "gevent", "--preload", "--bind", f"fd://{descriptor}"]
    server = run.start(program, "-m", "gunicorn", *options, "app:app", pass_fds=[descriptor])
    try:
        for _ in range(3):
            urllib.request.urlopen(f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=60).close()
    finally:
        server.terminate()
        _, errors = server.communicate(timeout=60)
    assert "Traceback" not in errors
    assert (server.returncode, names(collector)) == (0, ["chat m"] * 3 + ["master"])
