"""The steps that all wire formats share. A step that meets malformed JSON loses its own result and no other."""

from collections.abc import Iterator
from typing import Any, ClassVar

from raindrop.formats import payloads
from raindrop.formats.declared import BodyParser, Declared
from raindrop.formats.model import LATEST, UNREADABLE, Message, Request, Response
from raindrop.formats.parts import MALFORMED, string
from raindrop.formats.plain import read_plain
from raindrop.guard import log
from raindrop.tools.dialects import dialect
from raindrop.tools.jsonio import Json, dumps, encodable, loads
from raindrop.tools.model import NO_TOOLS, REDACTED, Tool, ToolList

# Gateways take the upstream provider's credentials in the body.
_SECRET_FIELDS = frozenset(
    {
        "api_key",
        "apiKey",
        "authorization",
        "headers",
        "extra_headers",
        "azure_ad_token",
        "vertex_credentials",
        "aws_access_key_id",
        "aws_secret_access_key",
        "aws_session_token",
    }
)
# Each `gen_ai.request.*` attribute, with its type and the names that providers give it.
_SPELLINGS: dict[str, tuple[type, tuple[str, ...]]] = {
    "temperature": (float, ("temperature",)),
    "top_p": (float, ("top_p", "topP", "p")),
    "top_k": (float, ("top_k", "topK", "k")),
    "frequency_penalty": (float, ("frequency_penalty", "frequencyPenalty")),
    "presence_penalty": (float, ("presence_penalty", "presencePenalty")),
    "max_tokens": (
        int,
        (
            "max_tokens",
            "max_completion_tokens",
            "max_output_tokens",
            "max_new_tokens",
            "max_tokens_to_sample",
            "max_gen_len",
            "maxTokens",
            "maxOutputTokens",
            "maxTokenCount",
            "num_predict",
        ),
    ),
    "seed": (int, ("seed", "random_seed")),
    "choice.count": (int, ("n", "candidateCount", "candidate_count")),
    "stop_sequences": (list, ("stop", "stop_sequences", "stopSequences")),
}
_PARAMETERS = {
    spelling: (f"gen_ai.request.{name}", kind)
    for name, (kind, spellings) in _SPELLINGS.items()
    for spelling in spellings
}


def read_parameters(settings: Any) -> Json:
    """The sampling parameters among a request's settings, as attributes."""
    if not isinstance(settings, dict):
        return {}
    found: Json = {}
    for key, value in settings.items():
        if key not in _PARAMETERS:
            continue
        name, kind = _PARAMETERS[key]
        if kind is list:
            given = value if type(value) is list else [value]
            if stops := [encodable(stop) for stop in given if type(stop) is str]:
                found[name] = stops
        elif type(value) in (int, float) and abs(value) < 2**63:
            found[name] = kind(value)
    return found


class Reader:
    """A `Format`. A subclass says where things are in its JSON."""

    name: str
    operation = "chat"
    dialect_name: ClassVar[str]
    # A body with none of these fields is of another format, so its lack of `tools` proves nothing.
    prompt_fields: ClassVar[tuple[str, ...]] = ("messages",)
    # The fields that hold `tools` and the sampling parameters, where the top level does not.
    tools_within: ClassVar[str | None] = None
    settings_within: ClassVar[str | None] = None

    def __init__(self) -> None:
        self.dialect = dialect(self.dialect_name)
        self._parser = BodyParser(self._read_declared, self.tools_within)

    def read_request(self, body: bytes, path: str = "", sent_ns: int = LATEST) -> Request:
        request = Request(tools=UNREADABLE, sent_ns=sent_ns)
        fields: Json = {}
        try:
            fields, declared = self._parser.parse(body)
            request.tools = declared.tools
            request.clean = declared.clean and _SECRET_FIELDS.isdisjoint(fields)
            if declared.tools is NO_TOOLS and fields.keys().isdisjoint(self.prompt_fields):
                request.tools = UNREADABLE
            self.read_route(request, fields, path)
            self.read_other_tools(request, fields)
        except MALFORMED:
            request.tools = UNREADABLE
            request.clean = False
            request.turn = None
            self._skipped("tools")
            if not fields:
                self.read_route(request, {}, path)
                return request
        request.parameters = self.read_settings(fields)
        try:
            request.choice = self.dialect.read_choice(fields)
        except MALFORMED:
            self._skipped("tool choice")
        try:
            request.system, request.messages = self.read_prompt(fields)
        except MALFORMED:
            self._skipped("messages")
        return request

    def read_response(self, request: Request, payload: bytes | list[Json]) -> Response:
        response = Response(complete=False)
        try:
            reply = self.decode(payload)
            if isinstance(reply, list):
                reply = self._fold(response, reply)
            else:
                response.error = payloads.error_in(reply)
                response.complete = True
        except MALFORMED:
            self._skipped("response")
            reply = {}
        steps = [self.read_summary, self.read_output] if reply else []
        for step in [*steps, self.remember]:
            try:
                step(request, response, reply)
            except MALFORMED:
                self._skipped("response")
        return response

    def redact(self, request: Request, body: bytes) -> bytes:
        if request.clean:
            return body
        try:
            fields = loads(body)
            before = dumps(fields)
            fields.update({key: REDACTED for key in _SECRET_FIELDS if fields.get(key)})
            self.redact_tools(fields.get(self.tools_within) if self.tools_within else fields)
            self.redact_others(fields)
            after = dumps(fields)
        except MALFORMED:
            return b""
        return body if after == before else after.encode()

    def read_tools(self, entries: Any) -> list[Tool]:
        """Read a list of declarations.

        Anything else raises, since skipping an entry would record a shorter list as exact.
        """
        if type(entries) is not list or not all(type(entry) is dict for entry in entries):
            raise TypeError("tools must be a list of objects")
        return self.dialect.read_tools(entries)

    def redact_tools(self, holder: Json | None, key: str = "tools") -> None:
        if holder and holder.get(key):
            self.read_tools(holder[key])
            holder[key] = self.dialect.redact(holder[key])

    def _read_declared(self, raw: bytes) -> Declared:
        try:
            if plain := read_plain(self.dialect_name, raw):
                return Declared(plain, clean=True)
            entries = loads(raw)
            tools = self.read_tools(entries)
            return Declared(ToolList(tools) if tools else NO_TOOLS, self.dialect.redact(entries) == entries)
        except MALFORMED:
            return Declared(UNREADABLE, clean=False)

    def _fold(self, response: Response, events: list[Json]) -> Json:
        """Have the format *fold* a stream's events into one reply, skipping any event that is malformed."""
        reply: Json = {}
        rest = iter(events)
        for _ in range(len(events) + 1):  # Each failed attempt has used up the event at fault.
            try:
                self.fold(response, reply, rest)
                break
            except MALFORMED:
                self._skipped("event")
        # An error ends a stream, though a closing event or two may follow it.
        response.error = response.error or next(filter(None, map(payloads.error_in, events[-3:])), None)
        return reply

    def _skipped(self, what: str) -> None:
        log.debug("raindrop: malformed %s in a call of format %s", what, self.name, exc_info=True)

    # A subclass supplies the methods from here on.

    def read_route(self, request: Request, fields: Json, path: str) -> None:
        """Set the model and the stream flag. Never raises."""
        request.model = string(fields.get("model"))
        request.stream = fields.get("stream") is True

    def read_settings(self, fields: Json) -> Json:
        """The sampling parameters. Never raises."""
        return read_parameters(fields.get(self.settings_within) if self.settings_within else fields)

    def read_other_tools(self, request: Request, fields: Json) -> None:
        """Account for tools outside `tools`, and unset `request.clean` if credentials may come with them."""

    def redact_others(self, fields: Json) -> None:
        """Remove, in place, the credentials outside `tools`."""

    def read_prompt(self, fields: Json) -> tuple[list[Json], list[Message]]:
        """The system instructions and the messages."""
        raise NotImplementedError

    def decode(self, payload: bytes | list[Json]) -> Json | list[Json]:
        return payloads.decode(payload)

    def fold(self, response: Response, reply: Json, events: Iterator[Json]) -> None:
        """Build in `reply` what the unstreamed response would be, and set `response.complete` at the last event.

        If an event makes this raise, it is called again with the rest, so what is half built goes in
        `reply["streamed"]` rather than in a local variable.
        """
        raise NotImplementedError

    def read_summary(self, request: Request, response: Response, reply: Json) -> None:
        """Set the id, the model and usage."""
        raise NotImplementedError

    def read_output(self, request: Request, response: Response, reply: Json) -> None:
        """Set the messages."""
        raise NotImplementedError

    def remember(self, request: Request, response: Response, reply: Json) -> None:
        """Keep what a later request will only refer to."""
