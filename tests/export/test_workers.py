"""Workers of multiprocessing get the set-up of an `init` that they never run themselves."""

import signal

import pytest

from support.programs import names

POOLS = """
        import multiprocessing, subprocess
        from concurrent.futures import ProcessPoolExecutor

        def hide(text):
            return text.replace("SECRET", "***")

        def job(name):
            with raindrop.begin("u7", str(name), input="a SECRET"):
                return subprocess.check_output("env", text=True)
"""


@pytest.mark.parametrize("method", ["forkserver", "spawn"])
def test_workers_get_the_settings_and_no_environment_gets_the_key(run, collector, method):
    done = run(f"""{POOLS}
        if __name__ == "__main__":
            raindrop.init("the-write-key", endpoint=URL, scrub=hide, debug_logs=False)
            context = multiprocessing.get_context("{method}")
            with ProcessPoolExecutor(1, context) as executor:
                print(*executor.map(job, range(3)))
            with context.Pool(1) as pool:
                print(*pool.map(job, range(3, 6)))
    """)
    assert names(collector) == [f"{number}.workflow" for number in range(6)]
    assert {request.headers["authorization"] for request in collector.requests} == {"Bearer the-write-key"}
    assert not any(b"SECRET" in request.body for request in collector.requests)
    assert any(b"a ***" in request.body for request in collector.requests)
    assert "COLLECTOR=" in done.stdout
    assert "the-write-key" not in done.stdout
    assert done.stderr == ""


@pytest.mark.parametrize("scrub", ["lambda text: text", "defined_under_main"])
def test_a_worker_without_all_the_settings_records_nothing_and_says_so(run, collector, scrub):
    program = f"""{POOLS}
        if __name__ == "__main__":
            def defined_under_main(text):
                return text

            raindrop.init(scrub={scrub})
            with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as executor:
                list(executor.map(job, range(3)))
    """
    done = run(program, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url)
    assert collector.requests == []
    (warning,) = done.stderr.splitlines()
    assert "this worker records nothing, because init()'s scrub= cannot be pickled" in warning


@pytest.mark.parametrize("at_import", [True, False])
def test_a_worker_that_calls_init_itself_keeps_that(run, collector, at_import):
    done = run(f"""{POOLS}
        def set_up():
            raindrop.init(endpoint=URL, scrub=lambda text: text)

        if {at_import}:
            set_up()
        if __name__ == "__main__":
            if not {at_import}:
                set_up()
            with ProcessPoolExecutor(1, initializer=None if {at_import} else set_up) as executor:
                executor.submit(work, "a").result()
    """)
    assert (names(collector), done.stderr) == (["a"], "")


def test_a_worker_started_under_an_override_does_not_record_the_real_tools(run, collector):
    run(f"""{POOLS}
        def call():
            import openai
            tools = [dict(type="function", function=dict(name="withheld"))]
            openai.OpenAI().chat.completions.create(model="m", messages=[], tools=tools)

        if __name__ == "__main__":
            raindrop.init(endpoint=URL)
            with raindrop.prompt_tools([]), ProcessPoolExecutor(1) as executor:
                executor.submit(call).result()
    """)
    assert [span.tools for span in collector.model_spans] == [[]]


@pytest.mark.parametrize("pool", ["ProcessPoolExecutor(1, context)", "context.Pool(1)"])
def test_a_forked_worker_does_not_give_later_jobs_to_the_user_it_was_started_for(run, collector, pool):
    run(f"""{POOLS}
        raindrop.init(endpoint=URL)
        context = multiprocessing.get_context("fork")
        with raindrop.begin("first user", "turn"):
            pool = {pool}
            list(pool.map(work, ["first"]))
        with pool:
            list(pool.map(work, ["later"]))
    """)
    (later,) = [span for span in collector.spans if span.name == "later.task"]
    assert "first user" not in later.attributes.values()
    assert later.parent_id is None


def test_a_forked_worker_flushes_the_applications_provider(run, collector):
    run("""
        import multiprocessing
        raindrop.init(tracer_provider=own_provider())
        context = multiprocessing.get_context("fork")
        process = context.Process(target=work, args=["process"])
        process.start()
        process.join()
        with context.Pool(1) as pool:
            pool.map(work, ["pool"])
    """)
    assert names(collector) == ["pool", "process"]


def test_terminate_stops_a_worker_in_native_code_and_flushes_one_that_has_spans(run, collector):
    program = """
        import hashlib, multiprocessing
        raindrop.init(endpoint=URL)
        context = multiprocessing.get_context("fork")

        def stuck(ready):
            ready.set()
            hashlib.pbkdf2_hmac("sha256", b"", b"", 2**28)

        def asleep(ready):
            work("asleep")
            ready.set()
            time.sleep(100)

        for target in (stuck, asleep):
            process = context.Process(target=target, args=[ready := context.Event()])
            process.start()
            ready.wait()
            time.sleep(0.1)
            process.terminate()
            process.join(10)
            print(process.exitcode)
            process.kill()
    """
    done = run(program, OTEL_BSP_SCHEDULE_DELAY="1000000")
    assert done.stdout.split() == [str(-signal.SIGTERM)] * 2
    assert names(collector) == ["asleep"]
