"""One replay in flight. It is recorded by the same code as any other call."""

import queue
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from urllib.parse import urlsplit

from raindrop.calls.call import ModelCall
from raindrop.calls.describing import called_tools
from raindrop.context.routing import Recorder, route_for
from raindrop.formats import get_format
from raindrop.formats.model import Message, Response
from raindrop.formats.writers.history import CALL, claim, edit_parts
from raindrop.providers import owner
from raindrop.records import attributes as names
from raindrop.records.privacy import Privacy
from raindrop.records.record import SpanRecord
from raindrop.sdks.posts import Handled
from raindrop.tools.jsonio import Json, dumps, loads
from raindrop.tools.model import REDACTED
from raindrop_playground.queries import Store
from raindrop_playground.replay.connection import Connection
from raindrop_playground.replay.preparing import Prepared
from raindrop_playground.replay.targets import ReplayError, Target
from raindrop_playground.replay.transports import Post, transmit
from raindrop_playground.store.answers import ending

_PAUSE = 0.05  # between partial answers, in seconds


class _Cancelled(BaseException):
    pass


class _Collector:
    keeps_body = True

    def __init__(self) -> None:
        self.records: list[SpanRecord] = []

    def emit(self, record: SpanRecord) -> None:
        self.records.append(record)

    def flush(self, timeout: float) -> bool:
        return True


class Run:
    """Iterate it for `partial` events, each the whole answer so far, and a last `done` event."""

    def __init__(self, store: Store | None, prepared: Prepared, target: Target, content: bytes) -> None:
        self._store, self._prepared, self._target = store, prepared, target
        self._format = get_format(prepared.format)
        self._chunks: list[bytes] = []
        self._events: queue.SimpleQueue[Json] = queue.SimpleQueue()
        self._ending = threading.Lock()
        self._sink = _Collector()
        self._connection = Connection()
        self.record: SpanRecord | None = None  # the replay's span, once it is done

        route = route_for("", (Recorder(sinks=(self._sink,)),))
        assert route is not None
        route = route.only({self._sink})  # A program that runs replays must not export them as its own calls.
        address = urlsplit(target.url or "")
        self._call = ModelCall(route, owner(prepared.provider).name, self._format)
        self._call.attributes[names.REPLAY_OF] = prepared.source or ""
        path = address.path.rstrip("/") + prepared.path
        post = Post(target, prepared.path, content, prepared.headers)
        self._call.sending(post.content, address._replace(path=path).geturl(), post.headers)
        threading.Thread(target=self._receive, args=(post,), name="raindrop-replay", daemon=True).start()

    def __iter__(self) -> Iterator[Json]:
        while (event := self._events.get())["type"] != "done":
            yield event
        self._events.put(event)  # for `wait`, or another reader
        yield event

    def wait(self) -> Json:
        """The `done` event."""
        *_, done = self
        return done

    def cancel(self) -> None:
        """Ends the run now, and closes its connection."""
        self._end(_Cancelled())

    def _receive(self, post: Post) -> None:
        prepared, due, shown = self._prepared, 0.0, None
        try:
            # This run records the call, so a capture of hand-written POSTs must not.
            with Handled(), closing(transmit(post, self._connection)) as chunks:
                next(chunks)
                self._call.span.start_ns = time.time_ns()  # Finding credentials is no part of the call.
                while not self._ending.locked() and (chunk := next(chunks, None)) is not None:
                    self._chunks.append(chunk)
                    if not prepared.stream or (start := time.monotonic()) < due:
                        continue
                    if (message := self._message(self._response())) and message["parts"] and message != shown:
                        self._events.put({"type": "partial", "message": (shown := message)})
                        # Each look folds the stream from its start, so a long one is looked at less often.
                        due = start + max(_PAUSE, 10 * (time.monotonic() - start))
        except Exception as error:
            self._end(error)
        else:
            self._end(None)

    def _response(self) -> Response:
        return self._call.read(b"".join(self._chunks[:]))

    def _message(self, response: Response) -> Message | None:
        """The first candidate. Tools and arguments that were renamed have the names that the user knows."""
        conversion = self._prepared.conversion

        def edit(part: Json) -> Json:
            if not (conversion and part["type"] == CALL):
                return part
            arguments = conversion.original_arguments(part["name"], part.get("arguments"))
            return part | {"name": conversion.original_name(part["name"]), "arguments": arguments}

        messages = claim(
            edit_parts(loads(dumps(response.messages[:1])), edit), self._call.request.family or self._format.name
        )
        return next(iter(messages), None)

    def _end(self, error: BaseException | None) -> None:
        if not self._ending.acquire(blocking=False):
            return
        done: Json = {"type": "done", "id": None, "trace_id": None, "outcome": "failed", "error": None}
        done |= {"message": None, "called": [], "usage": {}, "seconds": 0, "ending": None}
        connection = self._connection
        connection.close()
        done |= {"sent": connection.sent, "status": connection.status, "retry_after": connection.retry_after}
        try:
            response = self._response()
            if isinstance(error, Exception):
                response.error = type(error).__name__, str(error)
            if response.error:
                response.error = response.error[0], self._without_key(response.error[1])
                done["error"] = Privacy().error_text(": ".join(filter(None, response.error)))
            self._call.end(response, error=error)
            message = self._message(response)
            done["message"], done["called"] = message, list(called_tools([message] if message else []))
            done["usage"] = {name.removeprefix("gen_ai.usage."): count for name, count in response.usage.items()}
            self.record = record = self._sink.records.pop()
            done["outcome"], done["seconds"] = record.attributes[names.OUTCOME], (record.end_ns - record.start_ns) / 1e9
            done["ending"] = ending(record.attributes.get(names.FINISH_REASONS, ()))
            if self._store and self._store.writable:
                self._store.write([record])
                done["id"], done["trace_id"] = f"{record.span_id:016x}", f"{record.trace_id:032x}"
        except Exception as failure:
            done["error"] = done["error"] or f"The replay could not be stored: {failure}"
        finally:
            self._events.put(done)

    def _without_key(self, text: str) -> str:
        """Servers quote the key that they refuse."""
        key = self._target.key
        return text.replace(key, REDACTED) if key and len(key) > 4 else text


def send(store: Store | None, prepared: Prepared) -> Run:
    """Starts the request on a thread of its own. No tool of the user's is ever run. With no store, nothing is kept."""
    if prepared.refusals or prepared.target is None or prepared.content is None:
        raise ReplayError(" ".join(prepared.refusals))
    return Run(store, prepared, prepared.target, prepared.content)
