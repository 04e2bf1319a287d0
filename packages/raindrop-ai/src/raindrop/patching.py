"""Putting a wrapt wrapper on a function. The program can still copy and pickle it, which wrapt's own proxies refuse."""

import copy
import pkgutil
from collections.abc import Callable
from typing import Any

import wrapt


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


def patch(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    wrapt.wrap_object(owner, name, Patched, (wrapper,))
