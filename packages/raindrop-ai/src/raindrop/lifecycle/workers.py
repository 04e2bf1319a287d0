"""Handing the settings of `init` to the workers that multiprocessing starts afresh, under forkserver or spawn.

Such a worker imports the main module but skips its `if __name__ == "__main__":` block, where `init` often is. The
settings travel with the pickled `Process`, through the pipe to that one worker, and never through the environment.
"""

__lazy_modules__ = ["multiprocessing.reduction", "pickle"]

import pickle
from collections.abc import Callable, Mapping, Sequence
from multiprocessing.reduction import ForkingPickler
from typing import Any

from raindrop.guard import contained, warn_once
from raindrop.patching import patch, when_imported

_ATTRIBUTE = "_raindrop_settings"


class _State:
    init: Callable[..., None] | None = None
    options: Mapping[str, Any] = {}
    calls = 0  # This counts the calls of `init` in this process.


_state = _State()


def remember(init: Callable[..., None], options: Mapping[str, Any]) -> None:
    """Workers that start from now on call `init` with these options."""
    _state.init = init
    _state.options = options
    _state.calls += 1
    when_imported("multiprocessing.process", _patch_start)


def forget() -> None:
    _state.init = None
    _state.options = {}


def _patch_start(module: Any) -> None:
    patch(module.BaseProcess, "start", _on_start)


def _on_start(wrapped: Any, process: Any, args: Any, kwargs: Any) -> Any:
    if _state.init is None:
        return wrapped(*args, **kwargs)
    vars(process)[_ATTRIBUTE] = _Settings()
    try:
        return wrapped(*args, **kwargs)
    finally:
        vars(process).pop(_ATTRIBUTE, None)


class _Settings:
    """Unpickling this calls `init` in the worker.

    A forked worker has the set-up already, and nothing is pickled for it.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        # Each option is pickled apart, so that one which cannot travel is named, and does not stop the worker.
        pickled = {name: _pickled(value) for name, value in _state.options.items()}
        return _set_up_worker, (_state.init, pickled, _state.calls)


def _pickled(value: object) -> bytes:
    try:
        return bytes(ForkingPickler.dumps(value))
    except Exception:
        return b""  # The worker cannot unpickle this, and so reports the option as missing.


def _set_up_worker(init: Callable[..., None], pickled: Mapping[str, bytes], calls: int) -> None:
    if _state.calls >= calls:
        return  # Importing the main module has repeated every call of `init`.
    options = {}
    missing = []
    for name, data in pickled.items():
        try:
            options[name] = pickle.loads(data)
        except Exception:
            missing.append(f"{name}=")
    if missing:
        # The option may be one that protects data, so destinations that the worker has by itself get no content.
        options = {"exporter": _Nowhere(missing), "store": False, "capture_content": False, "scrub": lambda text: ""}
    with contained("setting up a worker"):
        init(**options)
    _state.calls = calls


class _Nowhere:
    """An exporter that only warns. A worker that makes no call, or calls `init` itself, stays silent."""

    def __init__(self, missing: Sequence[str]) -> None:
        self._missing = missing

    def export(self, spans: object) -> None:
        warn_once(
            "worker",
            "raindrop: this worker records nothing, because init()'s %s cannot be pickled and sent to it. "
            "Call init() in the pool's initializer, or outside `if __name__ == '__main__':`",
            " and ".join(self._missing),
        )
