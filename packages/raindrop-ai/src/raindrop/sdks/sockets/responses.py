"""The Responses API over a WebSocket. A `response.create` frame is the HTTP body in an envelope.

Requests are answered in order within each lane, which `stream_id` names.
"""

from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from raindrop.calls.call import ModelCall
from raindrop.sdks.sockets.session import Fields, Pending, Session, value
from raindrop.tools.jsonio import Json, encode, loads

_ENVELOPE = ("type", "stream_id", "generate")
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class _Request(Pending):
    response_id: str | None = None

    def __init__(self, call: ModelCall | None, body: bytes) -> None:
        super().__init__(call)
        self.body = body


@dataclass
class _Lane:
    requests: deque[_Request] = field(default_factory=deque)  # The first is the one that is being answered.
    last: _Request | None = None  # The one that ended last.


class ResponsesSession(Session):
    format_name = "openai-responses"

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        super().__init__(url, headers)
        self._lanes: defaultdict[str | None, _Lane] = defaultdict(_Lane)
        # `response.steer` makes the server start a successor by itself. These go by the steered response's id.
        self._steering: defaultdict[str, list[Any]] = defaultdict(list)
        self._accepted: set[str] = set()

    def read_sent(self, fields: Fields) -> None:
        kind = value(fields, "type")
        if kind == "response.create":
            body = encode({key: raw for key, raw in fields.items() if key not in _ENVELOPE})
            caching = value(fields, "prompt_cache_options") or {}
            only_warms_up = value(fields, "generate") is False or caching.get("prewarm")
            request = _Request(None, body) if only_warms_up else self._start(body)
            self._lanes[value(fields, "stream_id")].requests.append(request)
        elif kind == "response.steer":
            self._steering[value(fields, "previous_response_id")].append(value(fields, "input"))

    def _start(self, body: bytes) -> _Request:
        if call := self.begin():
            call.sending(body, self.url, self.headers)
            call.request.stream = True
        return _Request(call, body)

    def read_received(self, fields: Fields) -> None:
        kind = str(value(fields, "type"))
        if kind.startswith("response.steer."):
            self._steered(kind, value(fields, "steer"))
        elif kind != "response.audio.delta" and (lane := self._lanes.get(value(fields, "stream_id"))):
            self._answered(lane, kind, {key: loads(raw) for key, raw in fields.items()})

    def _answered(self, lane: _Lane, kind: str, event: Json) -> None:
        response = event.get("response") or {}
        if lane.last and response.get("id") and response["id"] == lane.last.response_id:
            return  # An `error` event has ended that response already.
        if kind == "response.created" and lane.last and response.get("previous_response_id") in self._accepted:
            lane.requests.appendleft(self._successor(lane.last, response["previous_response_id"]))
        if not lane.requests:
            return
        request = lane.requests[0]
        request.response_id = response.get("id") or request.response_id
        request.add(event)
        if kind in _ENDINGS or kind == "error":
            lane.last = lane.requests.popleft()
            request.end()
            if request.call is None:  # Reading it lets the format know the history that the next request continues.
                self.format.read_response(self.format.read_request(request.body), [event])

    def _steered(self, kind: str, steer: Json) -> None:
        parent = steer["previous_response_id"]
        inputs = self._steering[parent]
        if kind == "response.steer.accepted":
            self._accepted.add(parent)
            return
        if kind == "response.steer.pending":  # The input now waits for a request of the program's own.
            inputs.clear()
        elif inputs:
            inputs.remove(steer["input"] if steer.get("input") in inputs else inputs[-1])
        if not inputs:
            self._accepted.discard(parent)
            del self._steering[parent]

    def _successor(self, steered: _Request, parent: str) -> _Request:
        """It has the settings of the response that it continues."""
        self._accepted.discard(parent)
        items: list[Json] = []
        for given in self._steering.pop(parent, []):
            items += [{"role": "user", "content": given}] if isinstance(given, str) else given
        return self._start(encode({**loads(steered.body), "previous_response_id": parent, "input": items}))

    def take_unfinished(self, error: BaseException | None) -> list[Pending]:
        unfinished: list[Pending] = [request for lane in self._lanes.values() for request in lane.requests]
        self._lanes.clear()
        return unfinished
