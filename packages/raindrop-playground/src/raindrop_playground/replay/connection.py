"""What happens to one request on the wire."""

import socket
import threading
from contextlib import suppress
from typing import Any


class Connection:
    """Watches one request through httpx's hooks, and can cut it off from another thread."""

    def __init__(self) -> None:
        self.sent = False  # the whole request has left, so the provider may charge for it
        self.status: int | None = None
        self.retry_after: float | None = None  # in seconds, if the provider asked for a pause
        self._lock = threading.Lock()
        self._sockets: list[socket.socket] = []
        self._closed = False

    @property
    def hooks(self) -> dict[str, list[Any]]:
        """The `event_hooks` of the client that sends the request."""
        return {"request": [self._on_request], "response": [self._on_response]}

    def close(self) -> None:
        """Closing a socket would not wake the thread that waits on it, or tell the provider. Shutting it down does."""
        with self._lock:
            self._closed = True
            while self._sockets:
                with self._sockets.pop() as each, suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)

    def _on_request(self, request: Any) -> None:
        request.extensions["trace"] = self._on_step

    def _on_step(self, step: str, details: dict[str, Any]) -> None:
        if step.endswith(".connect_tcp.complete"):
            with self._lock:  # a copy, because TLS takes the original over
                self._sockets.append(details["return_value"].get_extra_info("socket").dup())
            if self._closed:
                self.close()
        elif step.endswith(".send_request_body.complete"):
            self.sent = True

    def _on_response(self, response: Any) -> None:
        self.sent, self.status = True, response.status_code
        for header, unit in (("retry-after", 1), ("retry-after-ms", 0.001)):
            if (value := response.headers.get(header, "")).replace(".", "", 1).isdecimal():
                self.retry_after = float(value) * unit
