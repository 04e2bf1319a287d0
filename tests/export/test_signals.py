"""What a program's signal handler raises reaches the program, as with Ctrl+C or a timeout by alarm."""

import pytest


@pytest.mark.parametrize("before", ["pass", "read_a_stream()"], ids=["idle", "after a stream"])
def test_ctrl_c_during_a_garbage_collection_is_not_lost(run, before):
    program = f"""
        import _thread, functools, gc, operator, openai
        raindrop.init(endpoint=URL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        client = openai.OpenAI()

        def read_a_stream():
            cycle = [client.chat.completions.create(model="m", messages=[], stream=True)]
            list(cycle[0])
            cycle.append(cycle)

        read_a_stream()  # The first call imports modules, and so leaves garbage that is not ours.
        gc.collect()
        gc.disable()
        {before}
        assert raindrop.flush()

        class Keyboard:
            # Only native code runs here, so the signal stays pending until the next Python code of the collection.
            start = property(operator.methodcaller("press"))
            press = staticmethod(_thread.interrupt_main)

        gc.callbacks.insert(0, functools.partial(getattr, Keyboard()))
        try:
            gc.collect()
            time.sleep(0.1)
        except KeyboardInterrupt:
            print("interrupted")
        gc.callbacks.pop(0)
    """
    done = run(program)
    assert (done.stdout, done.stderr) == ("interrupted\n", "")
