"""Putting a wrapt wrapper on a function. The program can still copy and pickle it, which wrapt's own proxies refuse."""

import copy
import functools
import inspect
import pkgutil
import threading
from collections.abc import Callable, Iterable
from types import FunctionType, MethodType
from typing import Any

import wrapt

_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_lock = threading.Lock()


class _Copyable:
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


def patch(owner: Any, name: str, wrapper: Callable[..., Any], when: Callable[[], object] | None = None) -> None:
    """A plain function is cheaper than wrapt's proxy, but only that can pass for a coroutine or generator function."""
    parent, name, original = wrapt.resolve_path(owner, name)
    if type(original) is not FunctionType or original.__code__.co_flags & _SUSPENDS:
        setattr(parent, name, Patched(original, wrapper, when))  # type: ignore[arg-type]
        return
    is_method = isinstance(parent, type)

    @functools.wraps(original)
    def patched(*args: Any, **kwargs: Any) -> Any:
        if when is not None and not when():
            return original(*args, **kwargs)
        if is_method and args:
            return wrapper(MethodType(original, args[0]), args[0], args[1:], kwargs)
        return wrapper(original, None, args, kwargs)

    vars(patched)["_self_wrapper"] = wrapper  # as on wrapt's proxy
    setattr(parent, name, patched)


def patch_once(owner: type, name: str, wrapper: Callable[..., Any]) -> None:
    """For a class that is met again and again. A method that it inherits with the wrapper on is left alone."""
    with _lock:
        if getattr(inspect.getattr_static(owner, name), "_self_wrapper", None) is not wrapper:
            patch(owner, name, wrapper)


def patch_overrides(base: type, methods: Iterable[str], wrapper: Callable[..., Any]) -> None:
    """Wrap these methods wherever a subclass of `base` defines them. Programs add subclasses, so call it often."""
    heirs: list[type] = base.__subclasses__()
    for heir in heirs:
        heirs += heir.__subclasses__()
        for name in vars(heir).keys() & methods:
            patch_once(heir, name, wrapper)
