"""OpenAI Realtime. A call lasts from `response.created` to `response.done`.

The session's settings are taken from the server's echo, since an update is partial and may be refused. A
`response.create` may replace them once, but the server does not say which of those a response answers, and voice
detection starts responses unasked.
"""

from collections.abc import Mapping
from urllib.parse import parse_qsl, urlsplit

from raindrop.calls.call import ModelCall
from raindrop.formats.openai_realtime import without_audio
from raindrop.sdks.sockets.session import Fields, Pending, Session, value
from raindrop.tools.jsonio import Json, objects, present
from raindrop.tools.model import Unknown

_NOT_SEEN = Unknown("openai.realtime_session_not_seen")
_UNMATCHED = Unknown("openai.realtime_unmatched")
_MAX_NEW_ITEMS = 1_000  # A session that only transcribes has no response to take them.
_BUSY = "conversation_already_has_active_response"
_ERRORS_OF_OTHER_EVENTS = ("response_cancel", "input_audio", "item_")  # How their codes begin.


class _Response(Pending):
    """One that the program has asked for, or that the server has begun."""

    event_id: str | None = None
    doubtful = False  # An error has come that may or may not have been its refusal.
    unmatched = False  # It may be the answer to another request, with other tools.
    session: Json | None = None  # The session's settings when it began.

    def __init__(self, call: ModelCall | None, asked: Json) -> None:
        super().__init__(call)
        self.asked = asked
        self.items: list[Json] = []

    @property
    def out_of_band(self) -> bool:
        return self.asked.get("conversation") == "none"

    @property
    def has_own_tools(self) -> bool:
        return "tools" in self.asked or "prompt" in self.asked

    def may_be(self, response: Json) -> bool:
        """A response repeats its request's metadata, and has no conversation if it is out of band."""
        if "metadata" in response and (response["metadata"] or {}) != (self.asked.get("metadata") or {}):
            return False
        return "conversation_id" not in response or (response["conversation_id"] is None) == self.out_of_band


class RealtimeSession(Session):
    format_name = "openai-realtime"

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        super().__init__(url, headers)
        query = dict(parse_qsl(urlsplit(url).query))
        self._model = query.get("model") or query.get("deployment")
        self._settings: Json | None = None
        self._items: list[Json] = []  # What the conversation has gained since its last response.
        self._asked: list[_Response] = []
        self._active: dict[str, _Response] = {}

    def read_sent(self, fields: Fields) -> None:
        if value(fields, "type") == "response.create":
            asked = _Response(self.begin(), present(**value(fields, "response") or {}))
            asked.event_id = value(fields, "event_id")
            self._asked.append(asked)
            self._describe(asked, None)  # An update may be on its way, so only the server's answer settles the tools.

    def read_received(self, fields: Fields) -> None:
        match value(fields, "type"):
            case "session.created" | "session.updated":
                self._settings = value(fields, "session")
            case "conversation.item.added" | "conversation.item.created":
                self._added(value(fields, "item"))
            case "conversation.item.deleted":
                self._items = [item for item in self._items if item.get("id") != value(fields, "item_id")]
            case "conversation.item.input_audio_transcription.completed":
                self._transcribed(value(fields, "item_id"), value(fields, "transcript"))
            case "response.created":
                self._created(value(fields, "response"))
            case "response.output_item.done":
                if active := self._active.get(value(fields, "response_id")):
                    active.add({"item": value(fields, "item")})
            case "response.done":
                response = value(fields, "response")
                if active := self._active.pop(response["id"], None):
                    active.add({"response": response})
                    active.end()
            case "error" if isinstance(error := value(fields, "error"), dict):
                self._refused(error)

    def _added(self, item: Json) -> None:
        """The server announces the model's own items too, while it writes them."""
        is_result = str(item.get("type")).endswith(("_output", "_response"))
        if is_result or item.get("role") in ("user", "system") or not self._active:
            self._items.append(without_audio(item))
            del self._items[:-_MAX_NEW_ITEMS]

    def _transcribed(self, item_id: str, transcript: str) -> None:
        """A transcript often comes once the response to that speech has begun."""
        for holder in (None, *self._active.values()):
            for item in holder.items if holder else self._items:
                if item.get("id") == item_id:
                    for block in objects(item.get("content")):
                        if block.get("type") == "input_audio":
                            block["text"] = transcript
                    if holder:
                        self._describe(holder, holder.session)

    def _created(self, response: Json) -> None:
        active = self._request_for(response)
        if not active.out_of_band and "input" not in active.asked:
            active.items, self._items = self._items, []
        active.session = self._settings
        self._describe(active, active.session)
        active.add({"response": response})
        self._active[response["id"]] = active

    def _request_for(self, response: Json) -> _Response:
        """The oldest request that fits, and best one that is not in doubt. With none, the server began unasked."""
        fitting = [asked for asked in self._asked if asked.may_be(response)]
        if not fitting:
            return _Response(self.begin(), {})
        chosen = next((asked for asked in fitting if not asked.doubtful), fitting[0])
        self._asked.remove(chosen)
        if doubted := [asked for asked in fitting if asked.doubtful]:
            chosen.unmatched = any(asked.has_own_tools for asked in (chosen, *doubted))
            if chosen.unmatched and not chosen.doubtful:
                doubted[0].asked = chosen.asked  # If that was not refused, the next response is this request's.
        return chosen

    def _refused(self, error: Json) -> None:
        event_id, code, about = error.get("event_id"), str(error.get("code")), str(error.get("param") or "")
        suspects = [asked for asked in self._asked if asked.event_id == event_id or not (asked.event_id or event_id)]
        if code == _BUSY:
            suspects = [asked for asked in suspects if not asked.out_of_band]
            if not suspects:
                self._disown()
        if suspects and (event_id or code == _BUSY or about.startswith("response")):
            refused = suspects[0]
            self._asked.remove(refused)
            self._describe(refused, self._settings)
            refused.add({"error": error})
            refused.end()
        elif not about and not code.startswith(_ERRORS_OF_OTHER_EVENTS):
            for asked in suspects:
                asked.doubtful = True

    def _disown(self) -> None:
        """Voice detection began a response just before the program asked for one, and we took it for the program's."""
        for active in self._active.values():
            if not active.out_of_band:
                active.asked = {}
                self._describe(active, active.session)

    def _describe(self, response: _Response, session: Json | None) -> None:
        if (call := response.call) is None:
            return
        request = {"model": self._model, **present(**session or {}), "input": response.items, **response.asked}
        request.pop("conversation", None)  # Here it says whether to join the conversation, and is not one's id.
        self.describe(call, request)
        if response.unmatched:
            call.request.tools, call.request.choice = _UNMATCHED, None
        elif session is None and "tools" not in response.asked:
            call.request.tools = _NOT_SEEN

    def take_unfinished(self, error: BaseException | None) -> list[Pending]:
        unfinished: list[Pending] = [*self._active.values(), *self._asked]
        self._active, self._asked = {}, []
        return unfinished
