"""For an SDK in which one method makes a call, retries included, and other methods beneath it send each attempt."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, ClassVar, Self

from raindrop.calls.call import ModelCall
from raindrop.guard import contained
from raindrop.sdks import posts


class Exchange(posts.Sending):
    """One call. Inside its `with` block, the seams beneath find it in `current`.

    A connection that asyncio opens keeps the context, and with it this object, for as long as it stays in the pool.
    So an exchange must not hold a successful response, or a dropped stream would never be collected.
    """

    current: ClassVar[ContextVar[Any]]
    call: ModelCall | None = None

    def __enter__(self) -> Self:
        self._token = self.current.set(self)
        return super().__enter__()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        super().__exit__(kind, error, traceback)
        with contained("ending a request"):
            self.close(error)
        if not isinstance(error, GeneratorExit):  # The collector closes a dropped coroutine in another context.
            self.current.reset(self._token)

    async def around(self, wrapped: Callable[..., Awaitable[Any]], args: Any, kwargs: Any) -> Any:
        """Await an SDK's method inside this exchange."""
        with self:
            return await wrapped(*args, **kwargs)

    def close(self, error: BaseException | None) -> None:
        if self.call and error:
            posts.fail(self.call, error)
