"""Record the exact tools that a model was given on every OpenTelemetry model span.

The names here are those of `raindrop.analytics`. They load on first use, so that `raindrop.tools` alone stays light.

PYTEST_DONT_REWRITE, or pytest would warn when `raindrop run` has imported this first.
"""

import importlib.util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from raindrop.analytics import *  # noqa: F403

__version__ = "1.0.0+oss"


def __getattr__(name: str) -> Any:
    """Import a public name on its first use."""
    if name in ("analytics", "testing", "tools"):
        return importlib.import_module(f"raindrop.{name}")
    # `from raindrop import guard` asks here first, and must not load the whole client to get that one module.
    if name == "__all__" or not (name.startswith("_") or importlib.util.find_spec(f"raindrop.{name}")):
        analytics = importlib.import_module("raindrop.analytics")
        if name == "__all__" or name in analytics.__all__:
            globals()[name] = getattr(analytics, name)
            return globals()[name]
    raise AttributeError(f"module 'raindrop' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__getattr__("__all__"), "analytics", "testing", "tools"]
