"""Integrations: what one declares, how they are found, and how their seams are patched in."""

import functools
import importlib
import importlib.metadata
import inspect
import operator
import re
import sys
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pluggy

from raindrop import formats, providers
from raindrop.formats import WireFormat
from raindrop.guard import contained, warn_once
from raindrop.patching import patch, when_imported
from raindrop.providers import Provider

if TYPE_CHECKING:
    from raindrop.records.record import Sink

__all__ = ["Integration", "Private", "Seam", "built_in", "hookimpl"]

hookspec = pluggy.HookspecMarker("raindrop")
hookimpl = pluggy.HookimplMarker("raindrop")

_BUILT_IN = (
    "openai",
    "sockets",
    "anthropic",
    "bedrock.boto",
    "bedrock.aioboto",
    "google_genai",
    "cohere",
    "ollama",
    "litellm",
    "compatible",
    "over_httpx",
    "xai",
    "by_hand",
)


@dataclass(frozen=True)
class Seam:
    """A wrapt wrapper, `(wrapped, instance, args, kwargs)`, put on `module`'s `name` once the program imports it."""

    module: str
    name: str
    wrapper: Callable[..., Any]
    since: str = ""  # The name is expected from this version on, and not missed before it.
    when: Callable[[], object] | None = None  # While this is false, calls skip the wrapper.


@dataclass(frozen=True)
class Private:
    """A private name of the SDK's that is read or set, but not wrapped. It stands somewhere in `module`'s source."""

    module: str
    name: str
    since: str = ""


@dataclass(frozen=True, eq=False, kw_only=True)
class Integration:
    name: str
    distribution: str  # This is the SDK's or framework's name on PyPI.
    module: str  # This is its import name.
    requires: str  # This is its oldest supported version.
    capture: str = "exact"  # This says what the recorded list is, such as "catalog (agent.config)" or "override only".
    package: str = "raindrop-ai"  # This is the distribution that holds the integration.
    seams: Sequence[Seam] = ()
    private: Sequence[Private] = ()
    senders: Callable[[Any], Iterable[Any]] | None = None
    """For `wrap(x)`: gives the objects inside `x` that the seams see as `instance`; none if `x` is not this SDK's."""
    declare: Callable[[Any], Iterable[Any] | None] | None = None
    """Gives the declarations for one of the framework's tool objects; None if the object is not this framework's."""


@dataclass
class Health:
    """What `raindrop doctor` reports of one integration."""

    version: str | None  # It is None if the SDK is not installed.
    problems: list[str] = field(default_factory=list)


class Hooks:
    """A plugin is a module in the entry-point group `raindrop`. Loading it must not import its SDK."""

    @hookspec
    def raindrop_integration(self) -> Integration | list[Integration] | None:
        """Declare an SDK or a framework, or several."""

    @hookspec
    def raindrop_format(self) -> WireFormat | list[WireFormat] | None:
        """Declare a wire format, or several."""

    @hookspec
    def raindrop_provider(self) -> Provider | list[Provider] | None:
        """Declare a provider with the APIs that a replay can go to, or several."""

    @hookspec(firstresult=True)
    def raindrop_store(self, path: Path) -> "Sink | None":
        """Open the local store."""


class _Manager(pluggy.PluginManager):
    def parse_hookimpl_opts(self, plugin: object, name: str) -> pluggy.HookimplOpts | None:
        """Look only at names that could be hooks.

        pluggy would touch all, and so load an SDK that is imported lazily.
        """
        return super().parse_hookimpl_opts(plugin, name) if name.startswith("raindrop_") else None


@functools.cache
def manager() -> pluggy.PluginManager:
    plugins = _Manager("raindrop")
    plugins.add_hookspecs(Hooks)
    for name in _BUILT_IN:
        plugins.register(importlib.import_module(f"raindrop.sdks.{name}"))
    for entry in importlib.metadata.entry_points(group="raindrop"):
        with contained(f"the plugin {entry.name}"):
            if not plugins.is_registered(plugin := entry.load()):
                plugins.register(plugin, entry.name)
    # The lower layers know nothing of plugins, so they are handed what plugins add.
    for wire_format in _declared(plugins.hook.raindrop_format, WireFormat):
        with contained(f"the format {wire_format.name}"):
            formats.add(wire_format)
    for provider in _declared(plugins.hook.raindrop_provider, Provider):
        with contained(f"the provider {provider.name}"):
            providers.add(provider)
    return plugins


def integrations() -> list[Integration]:
    return _declared(manager().hook.raindrop_integration, Integration)


def _declared[T](hook: pluggy.HookCaller, kind: type[T]) -> list[T]:
    """What all plugins return from a hook. A plugin that fails does not keep the others from being asked."""
    found: list[object] = []
    for plugin in hook.get_hookimpls():
        with contained(f"the plugin {plugin.plugin_name}"):
            declared = plugin.function()
            found += declared if isinstance(declared, list) else [declared]
    return [each for each in found if isinstance(each, kind)]


def built_in(name: str) -> Integration:
    """One of the core's SDKs, by the name of its module in `raindrop.sdks`, for a package that only adds a factory."""
    integration: Integration = importlib.import_module(f"raindrop.sdks.{name}").INTEGRATION
    return integration


def in_use() -> list[Integration]:
    """The integrations whose SDK the program has imported. Asking those about an object imports nothing new."""
    return [integration for integration in integrations() if integration.module in sys.modules]


def declare(tool: Any, first: str = "") -> Iterable[Any]:
    """The declarations that a framework's tool object stands for. Any other value stands for itself.

    The integration named `first` is asked before the others, since several of them accept a plain function.
    """
    if isinstance(tool, Mapping):
        return [tool]
    for integration in sorted(in_use(), key=lambda each: each.name != first):
        if integration.declare and (declarations := integration.declare(tool)) is not None:
            return declarations
    return [tool]


_installed: set[Seam] = set()
_lock = threading.Lock()


def install() -> None:
    """Arrange for every seam to be patched when its module is imported. An idle seam only passes calls on."""
    for integration in integrations():
        with _lock:
            new = [seam for seam in integration.seams if seam not in _installed]
            _installed.update(new)
        for seam in new:
            when_imported(seam.module, functools.partial(_patch, integration, seam))
        if new:
            when_imported(integration.module, functools.partial(_warn_of_moved_modules, integration))


def forget_installed() -> None:
    """Call this once the patches have been taken off, so that `install` puts them on again."""
    _installed.clear()


def check(integration: Integration) -> Health:
    """Import the SDK, and look for each name that the seams need."""
    health = Health(_version(integration))
    if health.version is None:
        return health
    if _release(health.version) < _release(integration.requires):
        health.problems.append(f"{integration.distribution} {integration.requires} or later is needed")
    needed: list[Seam | Private] = [*integration.seams, *integration.private]
    for each in needed:
        if not _is_present(each) and _expected(integration, each):
            health.problems.append(f"{each.module}.{each.name} is missing")
    return health


def _is_present(needed: Seam | Private) -> bool:
    try:
        module = importlib.import_module(needed.module)
        if isinstance(needed, Private):  # It may be an attribute of instances, which no import shows.
            return re.search(rf"\b{needed.name}\b", inspect.getsource(module)) is not None
        operator.attrgetter(needed.name)(module)
    except Exception:
        return False
    return True


def _patch(integration: Integration, seam: Seam, module: ModuleType) -> None:
    try:
        patch(module, seam.name, seam.wrapper, seam.when)
    except Exception:
        if _expected(integration, seam):
            _warn_missing(integration, f"{seam.module}.{seam.name}")


def _warn_of_moved_modules(integration: Integration, package: ModuleType) -> None:
    """Warn if a seam's module is gone from the package. It would never be imported, so nothing else would notice."""
    for seam in integration.seams:
        inside = seam.module.startswith(package.__name__ + ".")
        if inside and seam.module not in sys.modules and hasattr(package, "__path__"):
            *folders, last = seam.module[len(package.__name__) + 1 :].split(".")
            found = any(next(Path(root, *folders).glob(f"{last}*"), None) for root in package.__path__)
            if not found and _expected(integration, seam):
                _warn_missing(integration, seam.module)


def _expected(integration: Integration, seam: Seam | Private) -> bool:
    """Whether this name should exist. It need not if it is newer than the SDK, or in an optional package not in use."""
    package = seam.module.partition(".")[0]
    present = package in sys.modules or package == integration.module.partition(".")[0]
    return present and _release(_version(integration) or "") >= _release(seam.since)


def _warn_missing(integration: Integration, name: str) -> None:
    warn_once(
        f"seam:{integration.name}",
        "raindrop: %s %s has no %s, so some of its calls may not be captured; `raindrop doctor` has the details",
        integration.distribution,
        _version(integration),
        name,
    )


def _version(integration: Integration) -> str | None:
    try:
        return importlib.metadata.version(integration.distribution)
    except importlib.metadata.PackageNotFoundError:
        return None


def _release(version: str) -> list[int]:
    return [int(part) for part in version.split(".") if part.isdigit()]
