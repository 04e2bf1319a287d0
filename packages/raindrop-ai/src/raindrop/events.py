"""Raindrop's events, signals and user traits: checking and scrubbing what a program gives us, and queueing it."""

import dataclasses
import sys
import uuid
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

from raindrop import __version__
from raindrop.context.routing import process
from raindrop.export.batch import Batcher
from raindrop.export.events import EVENTS, MAX_EVENT_BYTES, REVISIONS, SIGNALS, TRAITS, Message
from raindrop.guard import warn_once
from raindrop.records.privacy import Privacy
from raindrop.tools.jsonio import Json, dumps, encode, loads, present

_ESSENTIAL_FIELDS = frozenset({"event_id", "user_id", "event", "ai_data", "timestamp", "is_pending"})
_FIELDS = _ESSENTIAL_FIELDS | {"properties", "attachments", "model", "input", "output", "convo_id"}
_CONTEXT = {
    "library": {"name": "python-sdk", "version": __version__},
    "metadata": {"pyVersion": "v{}.{}.{}".format(*sys.version_info)},
}

Properties = Mapping[str, Any] | None
Timestamp = str | datetime | None


@dataclasses.dataclass(kw_only=True)
class Attachment:
    type: Literal["code", "text", "image", "iframe"]
    value: str
    name: str | None = None
    role: Literal["input", "output", "context"] | None = None
    language: str | None = None

    def __post_init__(self) -> None:
        if self.type not in ("code", "text", "image", "iframe"):
            raise ValueError(f"an attachment's type is code, text, image or iframe, not {self.type!r}")
        if self.role not in (None, "input", "output", "context"):
            raise ValueError(f"an attachment's role is input, output or context, not {self.role!r}")
        if not isinstance(self.value, str) or not self.value:
            raise ValueError("an attachment's value must be text, and not empty")


Attachments = Iterable[Attachment | Mapping[str, Any]] | None


class Events:
    """Sends events, signals and traits.

    Bad input is logged and dropped, never raised, since these calls sit on an application's request path.
    """

    def __init__(self, queue: Batcher[Message] | None, *policies: Privacy) -> None:
        self.event_queue = queue
        self._policies = policies

    def track(
        self,
        user_id: str,
        event: str,
        event_id: str | None = None,
        timestamp: Timestamp = None,
        properties: Properties = None,
        attachments: Attachments = None,
    ) -> str | None:
        """Send an event. Returns its id, or None if it is invalid."""
        return self.send_event(user_id, event, event_id, timestamp, properties, attachments)

    def track_ai(
        self,
        user_id: str,
        event: str,
        event_id: str | None = None,
        model: str | None = None,
        input: str | None = None,
        output: str | None = None,
        convo_id: str | None = None,
        properties: Properties = None,
        timestamp: Timestamp = None,
        attachments: Attachments = None,
    ) -> str | None:
        """Send an event with a model's input, output or both. Returns its id, or None if it is invalid."""
        if input is None and output is None:
            _drop("an event", "track_ai() needs input or output")
            return None
        ai = {"model": model, "input": input, "output": output, "convo_id": convo_id}
        return self.send_event(user_id, event, event_id, timestamp, properties, attachments, **ai)

    def track_ai_partial(self, event: Any) -> None:
        """Revise an event, given as a dict or an object with its `event_id` and the fields that change."""
        given = _fields(event)
        for name in given.keys() - _FIELDS:
            _drop(f"the field {name!r}", "an event has none of that name; put it in properties")
        patch = self._read({**given, **_fields(given.get("ai_data"))})
        if "event_id" in patch:
            self._send(REVISIONS, {**patch, "is_pending": given.get("is_pending") is not False})
        else:
            _drop("a revision", "it needs an event_id")

    def track_signal(
        self,
        event_id: str,
        name: str,
        signal_type: str = "default",
        timestamp: Timestamp = None,
        properties: Properties = None,
        attachment_id: str | None = None,
        comment: str | None = None,
        after: str | None = None,
        sentiment: str | None = None,
    ) -> None:
        """Attach feedback to an event. A `feedback` signal needs `comment`, and an `edit` needs `after`."""
        details = {**_mapping(properties), **present(comment=comment, after=after)}
        needed = {"feedback": "comment", "edit": "after"}.get(signal_type)
        if not _name(event_id) or not _name(name):
            _drop("a signal", "it needs an event_id and a name")
        elif not needed and signal_type != "default":
            _drop("a signal", "signal_type is default, feedback or edit")
        elif needed and not details.get(needed):
            _drop("a signal", f"the type {signal_type} needs {needed}=")
        elif sentiment not in (None, "POSITIVE", "NEGATIVE"):
            _drop("a signal", "sentiment is POSITIVE or NEGATIVE")
        else:
            signal = {"event_id": str(event_id), "signal_name": str(name), "timestamp": _iso_time(timestamp)}
            kind = {"attachment_id": _name(attachment_id), "sentiment": sentiment, "signal_type": signal_type}
            self._send(SIGNALS, {**signal, "properties": _properties(self.privacy(), details), **kind})

    def identify(self, user_id: str, traits: Properties = None) -> None:
        """Record a user's traits."""
        if _name(user_id):
            self._send(TRAITS, {"user_id": str(user_id), "traits": _properties(self.privacy(), traits)})
        else:
            _drop("a user's traits", "identify() needs a user_id")

    def send_event(
        self,
        user_id: str,
        event: str,
        event_id: str | None,
        timestamp: Timestamp = None,
        properties: Properties = None,
        attachments: Attachments = None,
        **ai: object,
    ) -> str | None:
        """Check and queue one event. `ai` holds the fields of its `ai_data`, if it has any."""
        if not _name(user_id) or not _name(event):
            _drop("an event", "it needs a user_id and an event name")
            return None
        event_id = _name(event_id) or str(uuid.uuid4())
        identity = {"event_id": event_id, "user_id": user_id, "event": event}
        body: Json = {"timestamp": _iso_time(timestamp), "attachments": None, **({"ai_data": {}} if ai else {})}
        body |= self._read({**identity, "properties": properties, "attachments": attachments, **ai})
        body["properties"] = {**body.get("properties", {}), "$context": _CONTEXT}
        return event_id if self._send(EVENTS, body) else None

    def _read(self, fields: Mapping[str, Any]) -> Json:
        """An event's fields as they are sent, less those that are not set."""
        privacy = self.privacy()
        given = fields.get
        texts = {key: _text(privacy, given(key)) for key in ("input", "output")}
        return present(
            **{key: _name(given(key)) for key in ("event_id", "user_id", "event")},
            ai_data=present(model=_name(given("model")), **texts, convo_id=_name(given("convo_id"))) or None,
            properties=_properties(privacy, given("properties")) or None,
            attachments=_attachments(privacy, given("attachments")) or None,
            timestamp=_iso_time(given("timestamp")) if given("timestamp") else None,
        )

    def privacy(self) -> Privacy:
        """The strictest of this client's privacy settings and those of `init`, just as for spans."""
        return Privacy.strictest((process.default.privacy, *self._policies) if process.default else self._policies)

    def _send(self, path: str, body: Json) -> bool:
        if self.event_queue is None:
            warn_once("no key", "raindrop: events, signals and traits are not sent without a write key (api_key=)")
            return False
        size = len(encode(body))
        if size > MAX_EVENT_BYTES and "ai_data" in body:
            body["ai_data"] = Privacy(max_chars=MAX_EVENT_BYTES // 16).scrub(body["ai_data"])
            size = len(encode(body))
        if size > MAX_EVENT_BYTES and path == REVISIONS:
            _drop("an interaction's properties and attachments", "they are over 1 MiB")
            # The event must still begin and finish, so the revision goes without them.
            essentials = {key: body[key] for key in body.keys() & _ESSENTIAL_FIELDS}
            return essentials != body and self._send(path, essentials)
        if size > MAX_EVENT_BYTES:
            _drop("an event", "it is over 1 MiB")
            return False
        self.event_queue.emit(Message(path, body, size))
        return True


def _scrubbed(privacy: Privacy, value: object) -> Any:
    """A scrubbed copy, since the caller may edit its own before we send; None if `scrub=` fails on it."""
    if value is None or isinstance(value, str):
        return privacy.scrub(value)
    # `capture_content=False` withholds only what we capture, and the program passed this value to be sent.
    ungated = msgspec.structs.replace(privacy, messages=True)
    return loads(ungated.value_json(value) or "null")


def _text(privacy: Privacy, value: object) -> str | None:
    data = _scrubbed(privacy, value)
    return data if data is None or isinstance(data, str) else dumps(data)


def _properties(privacy: Privacy, properties: Properties) -> Json:
    kept: Json = {}
    for key, value in _mapping(properties).items():
        data = _scrubbed(privacy, value)
        if data is not None or value is None:  # A value on which `scrub=` failed is left out.
            kept[str(key)] = data
    return kept


def _attachments(privacy: Privacy, attachments: Attachments) -> list[Json]:
    kept = []
    if isinstance(attachments, Attachment | Mapping):
        attachments = [attachments]
    for each in attachments or ():
        try:
            fields = vars(each if isinstance(each, Attachment) else Attachment(**each))
        except (TypeError, ValueError) as error:
            _drop("an attachment", str(error))
            continue
        if value := _text(privacy, fields["value"]):
            kept.append(present(**{**fields, "value": value, "name": _text(privacy, fields["name"])}))
    return kept


def _fields(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else getattr(value, "__dict__", {})


def _name(value: object) -> str | None:
    """An id or a name as text, since programs often pass a number or a UUID; None if it is blank."""
    return None if value is None or not str(value).strip() else str(value)


def _mapping(properties: object) -> Mapping[str, Any]:
    if properties is not None and not isinstance(properties, Mapping):
        _drop("properties", f"they are a {type(properties).__name__}, not a dict")
    return properties if isinstance(properties, Mapping) else {}


def _iso_time(timestamp: Timestamp) -> str:
    if timestamp and not isinstance(timestamp, datetime):
        return str(timestamp)
    return (timestamp.astimezone(UTC) if timestamp else datetime.now(UTC)).strftime("%Y-%m-%dT%H:%M:%SZ")


def _drop(what: str, why: str) -> None:
    warn_once(f"dropped:{what}:{why}", "raindrop: dropped %s: %s", what, why)
