"""What threads, pools and processes get of the scopes that they are started in."""

import gc
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest

import raindrop
from support.core import ask, run_python, spec


class Subclass(threading.Thread):
    def __init__(self, target):
        super().__init__()
        self.work = target

    def run(self):
        self.work()


def lists(calls):
    return [call.tool_names for call in calls]


@pytest.mark.parametrize(
    "make", [lambda work: threading.Thread(target=work), Subclass, lambda work: threading.Timer(0, work)]
)
def test_a_bare_thread_has_the_scopes_that_are_open_at_its_start(client, raindrop_calls, make):
    with raindrop.begin("u7"), raindrop.prompt_tools([]):
        thread = make(lambda: ask(client, "withheld"))
        thread.start()
        thread.join()
    assert lists(raindrop_calls) == [[]]
    assert raindrop_calls[0].attributes["traceloop.association.properties.user_id"] == "u7"
    assert "run" not in vars(thread)


def test_a_thread_leaves_each_scope_as_that_ends(client, raindrop_calls):
    jobs = queue.Queue()

    def work():
        for name in iter(jobs.get, None):
            ask(client, name)
            jobs.task_done()

    def call(name):
        jobs.put(name)
        jobs.join()

    with raindrop.prompt_tools([spec("outer")]):
        with raindrop.task_span("step"), raindrop.prompt_tools([spec("inner")]):
            threading.Thread(target=work).start()
            call("a")
        call("b")
    call("c")
    with raindrop.prompt_tools([spec("later")]):
        call("d")
    jobs.put(None)
    assert lists(raindrop_calls) == [["inner"], ["outer"], ["c"], ["d"]]
    assert [call.record.parent_id is None for call in raindrop_calls] == [False, True, True, True]


@pytest.mark.parametrize("kind", [ThreadPool, ThreadPoolExecutor])
def test_a_job_has_the_scopes_of_its_submitter_and_not_of_its_worker(client, raindrop_calls, kind):
    def call(name):
        list(pool.map(lambda name: ask(client, name), [name]))

    outside = threading.Thread(target=lambda: go.wait() and call("b"))
    go = threading.Event()
    outside.start()
    with raindrop.prompt_tools([]), kind(1) as pool:
        call("a")
        go.set()
        outside.join()
    assert lists(raindrop_calls) == [[], ["b"]]


@pytest.mark.parametrize("method", ["forkserver", "fork"])
def test_another_process_withholds_what_the_scope_does(provider, collector, tmp_path, method):
    (tmp_path / "app.py").write_text(f"""
import multiprocessing, openai, raindrop
from concurrent.futures import ProcessPoolExecutor
from support.core import ask

def work(name):
    ask(openai.OpenAI(base_url={provider.url!r}), name)
    raindrop.flush()

if __name__ == "__main__":
    multiprocessing.set_start_method({method!r})
    multiprocessing.set_forkserver_preload(["__main__"])
    raindrop.init(endpoint={collector.url!r})
    with ProcessPoolExecutor(1) as executor:
        with raindrop.prompt_tools([]):
            executor.submit(work, "hidden").result()
            pool = multiprocessing.Pool(1)
            pool.map(work, ["hidden"])
            process = multiprocessing.Process(target=work, args=("hidden",))
            process.start()
            process.join()
        with raindrop.Raindrop(capture_content=False).as_current():
            executor.submit(work, "hidden").result()
        executor.submit(work, "a").result()
        pool.map(work, ["b"])
""")
    run_python("import runpy; runpy.run_path('app.py', run_name='__main__')", cwd=tmp_path)
    assert [span.tool_names for span in collector.spans] == [[], [], [], None, ["a"], ["b"]]


def test_a_timer_has_its_scopes_beside_opentelemetrys_threading_instrumentation(provider):
    source = """
        import sys, threading, openai, raindrop.testing
        from opentelemetry.instrumentation.threading import ThreadingInstrumentor
        from support.core import ask

        ThreadingInstrumentor().instrument()  # Strands does this.
        client = openai.OpenAI(base_url=sys.argv[1])
        with raindrop.testing.capture() as calls, raindrop.prompt_tools([]):
            timer = threading.Timer(0, ask, [client, "withheld"])
            timer.start()
            timer.join()
        print([call.tool_names for call in calls])
    """
    assert run_python(source, provider.url).stdout == "[[]]\n"


def test_threads_are_patched_only_once_a_scope_has_been_opened(provider):
    source = """
        import sys, threading, openai, raindrop.testing
        from concurrent.futures import ThreadPoolExecutor
        from support.core import ask

        def patched():
            methods = vars(threading.Thread)["start"], vars(ThreadPoolExecutor)["submit"]
            return [hasattr(method, "__wrapped__") for method in methods]

        with raindrop.testing.capture():
            ask(openai.OpenAI(base_url=sys.argv[1]))
            print(patched())
            with raindrop.prompt_tools([]):
                print(patched())
    """
    assert run_python(source, provider.url).stdout == "[False, False]\n[True, True]\n"


def test_no_thread_is_left_after_a_stream_so_a_fork_does_not_warn(provider):
    source = """
        import gc, os, sys, time, warnings, openai, raindrop.testing
        from support.core import ask

        with raindrop.testing.capture() as calls:
            dropped = [ask(openai.OpenAI(base_url=sys.argv[1]), stream=True)]
            dropped.append(dropped)
            del dropped
            gc.collect()
            assert len(calls) == 1
            time.sleep(0.2)
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                if not os.fork():
                    os._exit(0)
            print([str(each.message) for each in caught])
    """
    assert run_python(source, provider.url).stdout == "[]\n"


def test_a_stream_that_the_collector_drops_ends_by_itself_on_another_thread(client):
    ended = queue.Queue()
    raindrop.init(store=False, exporter=Discard(), span_postprocess_callback=lambda _: ended.put(threading.get_ident()))
    dropped = [ask(client, stream=True)]
    dropped.append(dropped)
    del dropped
    gc.collect()
    assert ended.get(timeout=20) != threading.get_ident()


class Discard:
    def export(self, spans):
        pass
