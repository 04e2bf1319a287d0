"""What may be recorded. The *gate* turns off tools, messages or both, and `scrub=` edits the text that is left."""

import inspect
import os
import re
from collections.abc import Callable, Collection, Iterable
from typing import Any

import msgspec

from raindrop.guard import contained
from raindrop.records import attributes as names
from raindrop.records import credentials
from raindrop.records.record import SpanRecord
from raindrop.tools.jsonio import Json, dumps, encodable, loads
from raindrop.tools.model import REDACTED, Offered, ToolList, Unknown

type Scrub = Callable[[str], str]

_YES = frozenset({"", "true", "1", "yes", "on"})
GATES = {
    "TRACELOOP_TRACE_CONTENT": _YES,
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": _YES | {"span_only", "span_and_event"},
}
"""The variables that can turn content off, each with the values that leave it on."""

_MAX_ERROR_CHARS = 10_000
# These fields of a message say what it is, and hold no text to scrub.
_STRUCTURE = frozenset({"type", "role", "id", "name", "namespace", "finish_reason", "modality", "mime_type"})
_IDS = (names.USER, names.CONVERSATION, names.EVENT_ID, names.EVENT, names.ASSOCIATION + "event_name")
_TOOL_TEXT = ("description", "input_schema", "args", "provider_options")
_URL_SECRETS = re.compile(r"(?<=://)[^/@\s]+(?=@)|(?<=[?&])(?:[\w-]*(?:key|token|sig\w*|secret))=[^&\s'\"]+", re.I)
_SECRET_NAMES = (
    "token",
    "secret",
    "password",
    "authorization",
    "apikey",
    "api-key",
    "api_key",
    "access_key",
    "secret_key",
    "private_key",
)
# In compact JSON, these match the text under a key that ends in such a name, and the password in a URL.
_AFTER_A_NAME = "|".join(f'(?<={name}":")' for name in _SECRET_NAMES)
_SECRET_FIELD = re.compile(rf'''":"(?i:{_AFTER_A_NAME})(?:[^"\\]++|\\.)++"''')
_URL_PASSWORD = re.compile(r"""(://[^\s/:@"\\]*+:)[^\s/@"\\]++@""")


class Privacy(msgspec.Struct, frozen=True):
    tools: bool = True
    messages: bool = True
    scrubs: tuple[Scrub, ...] = ()
    max_chars: int | None = None  # This limits each text in a message or a value. Tools are never cut.

    @classmethod
    def strictest(cls, policies: Iterable["Privacy"]) -> "Privacy":
        each = list(policies)
        scrubs = tuple(dict.fromkeys(scrub for policy in each for scrub in policy.scrubs))
        limit = min((policy.max_chars for policy in each if policy.max_chars), default=None)
        return cls(all(policy.tools for policy in each), all(policy.messages for policy in each), scrubs, limit)

    def now(self) -> "Privacy":
        """This policy under the environment's gate, which may change while the program runs."""
        return msgspec.structs.replace(self, tools=False, messages=False) if closed_gate() else self

    @property
    def withheld(self) -> str | None:
        if self.tools:
            return None if self.messages else "messages"
        return "tools" if self.messages else "all"

    @property
    def edits(self) -> bool:
        return bool(self.scrubs or self.max_chars)

    def scrub(self, value: Any) -> Any:
        """Text, or JSON data, with each string scrubbed; None if the user's function fails."""
        with contained("scrub"):
            return self._edit(value) if self.edits else value
        return None

    def messages_json(self, messages: list[Json]) -> str | None:
        """Messages or parts as an attribute. Roles, ids and tool names are structure, not text."""
        with contained("messages"):
            return dumps([self._edit_message(message) for message in messages])
        return None

    def tool_list(self, tools: ToolList) -> Offered:
        edit = Privacy(scrubs=self.scrubs)._edit
        with contained("scrub"):
            return ToolList(
                msgspec.structs.replace(tool, **{field: edit(getattr(tool, field)) for field in _TOOL_TEXT})
                for tool in tools.tools
            )
        return Unknown("scrub.failed")

    def value_json(self, value: object) -> str | None:
        """Any Python value as an attribute, without iterating it or calling its `repr`, which may show a key.

        Programs pass their settings around with their data, so what is named as a credential is left out.
        """
        if not self.messages:
            return None
        try:
            data = msgspec.to_builtins(value, enc_hook=plain, str_keys=True)
        except Exception:  # A value may refer to itself, for one, which is no failure of ours.
            data = _type_name(value)
        scrubbed = self.scrub(data)
        if scrubbed is None and data is not None:
            return None
        text = _SECRET_FIELD.sub(f'":"{REDACTED}"', dumps(scrubbed))
        return _URL_PASSWORD.sub(rf"\1{REDACTED}@", text) if "@" in text else text

    def scrub_labels(self, record: SpanRecord) -> SpanRecord:
        """Scrub the text that a span holds outside its content: properties other than ids, and stop sequences."""
        attributes = dict(record.attributes)
        for name, value in record.attributes.items():
            if name == names.STOP_SEQUENCES or (name.startswith(names.ASSOCIATION) and name not in _IDS):
                attributes[name] = self.scrub(value)
        return msgspec.structs.replace(record, attributes={k: v for k, v in attributes.items() if v is not None})

    def error_text(self, error: object, keys: Collection[str] = ()) -> str:
        """An error's message as it may be recorded.

        It may quote any part of the request, so it is empty if any is withheld.
        """
        with contained("error text"):
            if self.tools and self.messages:
                text = credentials.remove(keys, str(error), credentials.SHORTEST_IN_ERRORS)
                return encodable(self.scrub(_URL_SECRETS.sub(REDACTED, text[:_MAX_ERROR_CHARS])) or "")
        return ""

    def _edit_message(self, message: Json) -> Json:
        """Edit a message's text. Its keys keep their order, so that an unchanged message gives the same JSON."""
        edited = dict(message)
        for key, value in message.items():
            if key == "parts":
                edited[key] = [self._edit_message(part) for part in value]
            elif key not in _STRUCTURE:
                edited[key] = self._edit(value)
        return edited

    def _edit(self, value: Any) -> Any:
        if isinstance(value, str):
            for scrub in self.scrubs:
                value = scrub(value)
                if not isinstance(value, str):
                    raise TypeError("scrub= must return text")
            too_long = self.max_chars and len(value) > self.max_chars
            return value[: self.max_chars] + "...[truncated by raindrop]" if too_long else value
        if isinstance(value, dict):
            return {key: self._edit(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._edit(item) for item in value]
        return self._edit(loads(value)) if isinstance(value, msgspec.Raw) else value


CLOSED = Privacy(tools=False, messages=False)


def closed_gate() -> str | None:
    """The variable that turns content off now, if any does."""
    for name, open_values in GATES.items():
        if os.environ.get(name, "").strip().lower() not in open_values:
            return name
    return None


def secret_positions(function: Any) -> set[int]:
    """Where a function takes positional arguments that are named as credentials."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    given = [name for name in code.co_varnames[: code.co_argcount] if name not in ("self", "cls")] if code else []
    return {at for at, name in enumerate(given) if name.lower().endswith(_SECRET_NAMES)}


def plain(value: Any) -> Any:
    """What msgspec should encode in place of an object that it does not know."""
    if hasattr(type(value), "model_dump"):
        return value.model_dump(exclude_none=True, warnings=False)
    if isinstance(value, os.PathLike | str):
        return str(value)
    return _type_name(value)


def _type_name(value: object) -> str:
    return f"<{type(value).__name__}>"
