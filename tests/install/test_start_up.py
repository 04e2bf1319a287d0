"""Starting up needs no SDK, and loads none."""

from support.core import run_python

PROGRAM = """
    import sys
    import raindrop
    from raindrop import plugins

    raindrop.init(endpoint=sys.argv[1])
    raindrop.begin(user_id="u7", event="turn").finish()
    assert raindrop.flush()
    print(*(each.module for each in plugins.integrations() if each.module in sys.modules), end="")
"""


def test_init_is_silent_and_imports_no_sdk(collector):
    done = run_python(PROGRAM, collector.url, env={"PYTHONWARNINGS": "error"})
    assert (done.stdout, done.stderr, len(collector.spans)) == ("", "", 1)
