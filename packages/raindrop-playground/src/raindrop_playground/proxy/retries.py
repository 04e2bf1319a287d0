"""Joining an SDK's retries into one call. OpenAI's and Anthropic's SDKs number their attempts in a header."""

import hashlib
from collections import deque
from collections.abc import Mapping

from raindrop.context.span import Span

REMEMBERED = 10_000  # failed attempts


class Retries:
    def __init__(self) -> None:
        self._failed: deque[tuple[bytes, int, int, int]] = deque(maxlen=REMEMBERED)

    def join(self, span: Span, url: str, headers: Mapping[str, str], body: bytes, *, failed: bool) -> None:
        """Give a retry's span the ids and the start of the attempt before it, so that it replaces that in the store."""
        count = headers.get("x-stainless-retry-count", "")
        if not (count.isdecimal() and len(count) < 6) or not (failed or int(count)):
            return
        trace = headers.get("traceparent", "")[:35]  # each attempt may have a parent of its own
        request = hashlib.sha256(ascii((url, trace)).encode() + body).digest()
        if int(count):
            wanted = request + count.encode()
            # The newest, as an older one may be of an equal call that was given up.
            if earlier := next((each for each in reversed(self._failed) if each[0] == wanted), None):
                self._failed.remove(earlier)
                _, span.trace_id, span.span_id, span.start_ns = earlier
        if failed:
            self._failed.append((request + b"%d" % (int(count) + 1), span.trace_id, span.span_id, span.start_ns))
