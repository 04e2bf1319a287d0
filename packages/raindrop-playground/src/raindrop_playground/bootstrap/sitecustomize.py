"""Starts capture in each Python process under `raindrop run`, which puts this folder on PYTHONPATH.

Any Python that the program starts runs this, however old, and whether or not raindrop is installed for it.
"""

import os
import sys


def _run_the_hidden_one() -> None:
    """The user or the distribution may have a sitecustomize too."""
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


def _listen(store: str) -> None:
    try:
        from raindrop_playground.plugin import listen
    except Exception:  # `raindrop run` explains, if it finds that nothing was recorded
        return
    listen(store)


try:
    _run_the_hidden_one()
finally:
    if os.environ.get("RAINDROP_RUN_STORE"):
        _listen(os.environ["RAINDROP_RUN_STORE"])
