"""Putting wrapt wrappers on other libraries' functions, and taking them all off again."""

import copy
import pkgutil
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import Any

import wrapt

type Wrapper = Callable[[Any, Any, Any, Any], Any]
"""wrapt's signature: `(wrapped, instance, args, kwargs)`."""


class _Copyable:
    """The program can still copy and pickle a function that we have wrapped, which wrapt's own proxies refuse."""

    __slots__ = ()

    def __reduce_ex__(self: Any, protocol: object) -> Any:
        if (owner := getattr(self.__wrapped__, "__self__", None)) is not None:
            return getattr, (owner, self.__name__)
        return pkgutil.resolve_name, (f"{self.__module__}:{self.__qualname__}",)

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Any:
        owner = getattr(self.__wrapped__, "__self__", None)
        return self if owner is None else getattr(copy.deepcopy(owner, memo), self.__name__)


class _Bound(_Copyable, wrapt.BoundFunctionWrapper):  # type: ignore[misc,type-arg,unused-ignore]
    pass


class Patched(_Copyable, wrapt.FunctionWrapper):  # type: ignore[misc,type-arg,unused-ignore]
    __bound_function_wrapper__ = _Bound
    _self_switch: "_Switch | None" = None  # wrapt keeps a name with this prefix on the proxy, and not on the function.


class _Switch:
    """Says whether a patch applies to a call. Another library may wrap ours, which can then only be switched off."""

    def __init__(self, name: str, wrapper: Wrapper, when: Callable[[], object] | None, inherited: bool) -> None:
        self.name = name
        self.wrapper = wrapper
        self.when = when
        self.inherited = inherited
        self.on = True

    def __call__(self) -> bool:
        return self.on and (self.when is None or bool(self.when()))


_lock = threading.RLock()
# These are keyed by the patched object.
_switches: weakref.WeakKeyDictionary[Any, list[_Switch]] = weakref.WeakKeyDictionary()
_awaited: set[object] = set()  # It holds a token for each function that waits for its module to be imported.


def patch(owner: Any, name: str, wrapper: Wrapper, when: Callable[[], object] | None = None) -> None:
    """Wrap a function of a module, a class or an object, unless it has this wrapper already, of its own or inherited.

    While `when()` is false, calls skip the wrapper.
    """
    with _lock:
        parent, name, original = wrapt.resolve_path(owner, name)
        if any(switch.on and switch.wrapper is wrapper for switch in _switches_on(original)):
            return
        switch = _Switch(name, wrapper, when, inherited=name not in vars(parent))
        patched = Patched(original, wrapper, switch)
        patched._self_switch = switch
        setattr(parent, name, patched)
        _switches.setdefault(parent, []).append(switch)
        # Another instrumentation may have wrapped the method on a subclass, where it keeps calling the original.
        subclasses: list[type] = type.__subclasses__(parent) if isinstance(parent, type) else []
        for subclass in subclasses:
            if any(layer is original for layer in _layers(vars(subclass).get(name))):
                patch(subclass, name, wrapper, when)


def patch_overrides(base: type, methods: Iterable[str], wrapper: Wrapper) -> None:
    """Wrap these methods wherever a subclass of `base` defines them. Programs add subclasses, so call it often."""
    subclasses: list[type] = base.__subclasses__()
    for subclass in subclasses:  # The list grows as the loop goes, and so comes to hold every descendant.
        subclasses += subclass.__subclasses__()
        for name in vars(subclass).keys() & methods:
            patch(subclass, name, wrapper)


def when_imported(module: str, function: Callable[[ModuleType], None]) -> None:
    """Call a function once the program has imported a module, unless `unpatch_all` comes first."""
    token = object()
    _awaited.add(token)

    def hook(imported: ModuleType) -> None:
        if token in _awaited:
            _awaited.discard(token)
            function(imported)

    wrapt.register_post_import_hook(hook, module)


def unpatch_all() -> None:
    with _lock:
        _awaited.clear()
        for parent, switches in list(_switches.items()):
            for switch in reversed(switches):
                switch.on = False
                _take_off(parent, switch)
        _switches.clear()


def _take_off(parent: Any, switch: _Switch) -> None:
    """Remove one patch from a stack of wrappers. Under a wrapper that is not wrapt's it stays, switched off."""
    above = None
    for layer in _layers(vars(parent).get(switch.name)):
        if _switch_of(layer) is switch:
            if above is None and switch.inherited:
                delattr(parent, switch.name)
            elif above is None:
                setattr(parent, switch.name, layer.__wrapped__)
            elif issubclass(type(above), wrapt.FunctionWrapper):
                above.__wrapped__ = layer.__wrapped__
            return
        above = layer


def _layers(function: Any) -> Iterator[Any]:
    """A function, and each one that it wraps."""
    while function is not None:
        yield function
        function = getattr(function, "__wrapped__", None)


def _switch_of(layer: Any) -> _Switch | None:
    return layer._self_switch if type(layer) is Patched else None


def _switches_on(function: Any) -> Iterator[_Switch]:
    return filter(None, map(_switch_of, _layers(function)))
