"""Gemini Live. A call is one turn of the model's, up to where it is complete or the program answers its tool calls.

The server works through the program's messages in order, so a turn has the tools that were in force when it was asked
for. Speech asks for a turn with no message of its own.
"""

from collections.abc import Mapping
from typing import Any

import msgspec

from raindrop.calls.call import ModelCall
from raindrop.formats.gemini_live import as_event
from raindrop.sdks.sockets.session import Fields, Pending, Session, fields_of, value
from raindrop.tools.dialects.gemini import camel_fields
from raindrop.tools.jsonio import Json, loads, objects
from raindrop.tools.model import Unknown

_NOT_SEEN = Unknown("gemini.live_setup_not_seen")
_CHANGED = Unknown("gemini.live_tools_changed")
_split_parts = msgspec.json.Decoder(list[dict[str, msgspec.Raw]]).decode


class _Turn(Pending):
    changed = False  # It answers several messages, between which the tools changed.
    called = False
    interrupted = False

    def __init__(self, call: ModelCall | None, setup: Json | None) -> None:
        super().__init__(call)
        self.setup = setup
        self.contents: list[Json] = []
        self._last = as_event([])

    def add(self, event: Json) -> None:
        self._last = event
        super().add(event)

    def complete(self, finish_reason: str) -> None:
        """The reason goes on the last event. A new one would make the span last until the tools had been run."""
        self._last["candidates"][0]["finishReason"] = "INTERRUPTED" if self.interrupted else finish_reason
        self.end()


class LiveSession(Session):
    integration = "google-genai"
    format_name = "gemini-live"

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        super().__init__(url, headers)
        self.provider = "gcp.vertex_ai" if "google.cloud.aiplatform" in url else "gcp.gemini"
        self._setup: Json | None = None  # It is replaced and never edited, since turns hold it.
        self._accepted = False
        self._contents: list[Json] = []  # What the program has added, or said, that no turn has yet been asked about.
        self._early_words: list[Json] = []  # A transcript may come before the speech that begins a turn.
        self._asked: _Turn | None = None
        self._active: _Turn | None = None

    def read_sent(self, fields: Fields) -> None:
        fields = camel_fields(fields)
        if "realtimeInput" in fields:
            if text := value(fields_of(fields["realtimeInput"]), "text"):
                self._ask([{"role": "user", "parts": [{"text": text}]}])
        elif "setup" in fields:
            self._setup = _object(fields, "setup")
        elif "contextUpdate" in fields and self._setup is not None:
            update = _object(fields, "contextUpdate")
            if "tools" in update:  # The list is wrapped, so that an empty one differs from none.
                update["tools"] = update["tools"].get("tools") or []
            self._setup = self._setup | update
        elif "clientContent" in fields:
            content = _object(fields, "clientContent")
            self._contents += [_without_audio(turn) for turn in objects(content.get("turns"))]
            if content.get("turnComplete"):
                self._ask([])
        elif "toolResponse" in fields:
            if self._active and self._active.called:
                self._end_active("STOP")
            results = objects(_object(fields, "toolResponse").get("functionResponses"))
            self._ask([{"role": "user", "parts": [{"functionResponse": result} for result in results]}])

    def _ask(self, contents: list[Json]) -> _Turn:
        turn = self._asked = self._asked or _Turn(self.begin(), self._setup)
        turn.changed = turn.changed or (turn.setup or {}).get("tools") != (self._setup or {}).get("tools")
        turn.contents += self._contents + contents
        self._contents = []
        self._describe(turn)
        return turn

    def read_received(self, fields: Fields) -> None:
        self._accepted = True
        content, parts = _server_content(fields)
        parts += [{"functionCall": call} for call in objects(_object(fields, "toolCall").get("functionCalls"))]
        if heard := (content.get("inputTranscription") or {}).get("text"):
            self._heard(heard)
        if said := (content.get("outputTranscription") or {}).get("text"):
            self._early_words.append({"text": said})
        usage, complete = value(fields, "usageMetadata"), _is_complete(content)

        if self._active is None:
            if not (parts or "modelTurn" in content or (complete and (usage or self._asked))):
                return
            self._active = self._asked or self._ask([])
            self._asked = None
        self._active.add(as_event([*self._early_words, *parts], content, usage))
        self._early_words = []
        self._active.called = self._active.called or "toolCall" in fields
        self._active.interrupted = self._active.interrupted or bool(content.get("interrupted"))
        if complete:
            self._end_active(content.get("turnCompleteReason") or "STOP")

    def _heard(self, words: str) -> None:
        """The transcript of the user's speech comes in pieces."""
        last = self._contents[-1] if self._contents else {}
        if last.get("spoken"):
            last["parts"][0]["text"] += words
        else:
            self._contents.append({"role": "user", "parts": [{"text": words}], "spoken": True})

    def _end_active(self, finish_reason: str) -> None:
        turn, self._active = self._active, None
        if turn:
            turn.complete(finish_reason)

    def _describe(self, turn: _Turn) -> None:
        if (call := turn.call) is None:
            return
        self.describe(call, {**(turn.setup or {}), "contents": turn.contents})
        if turn.setup is None or turn.changed:
            call.request.tools = _CHANGED if turn.changed else _NOT_SEEN
        elif "Constrained" in self.url or (turn.setup.get("sessionResumption") or {}).get("handle"):
            call.request.source = "gemini.request.tools"  # A token or the earlier session may hold other tools.

    def take_unfinished(self, error: BaseException | None) -> list[Pending]:
        if error and self._setup and not self._accepted:  # The server refuses a setup by closing the connection.
            self._accepted = True
            self._ask([])
        if self._active and self._active.called and not error:  # It only waited for the tools' results.
            self._end_active("STOP")
        unfinished: list[Pending] = [turn for turn in (self._active, self._asked) if turn]
        self._active = self._asked = None
        return unfinished


def _object(fields: Fields, key: str) -> Json:
    return camel_fields(value(fields, key) or {})


def _server_content(fields: Fields) -> tuple[Json, list[Json]]:
    """`serverContent`, whose `modelTurn` is left unparsed, and that turn's parts apart from audio and video."""
    raw = fields_of(fields.get("serverContent"))
    content: dict[str, Any] = {key: each if key == "modelTurn" else loads(each) for key, each in raw.items()}
    parts = fields_of(raw.get("modelTurn")).get("parts")
    return content, [
        {key: loads(each) for key, each in part.items()}
        for part in (_split_parts(parts) if parts else ())
        if "inlineData" not in part
    ]


def _without_audio(turn: Json) -> Json:
    def is_audio(part: Json) -> bool:
        media = camel_fields(camel_fields(part).get("inlineData") or {})
        return str(media.get("mimeType")).startswith("audio/")

    return {**turn, "parts": [part for part in objects(turn.get("parts")) if not is_audio(part)]}


def _is_complete(content: Json) -> bool:
    status = content.get("interactionStatus")
    if status and status != "INTERACTION_STATUS_UNSPECIFIED":
        return bool(status == "IDLE")
    return bool(content.get("turnComplete"))
