"""What every wire format reads a request and a response into."""

from typing import Any, Literal, Protocol

import msgspec

from raindrop.tools.jsonio import Json
from raindrop.tools.model import Offered, ToolChoice, Unknown

Message = Json
"""A message in the OpenTelemetry GenAI shape, `{"role": ..., "parts": [...]}`. It never holds a tool declaration.

Roles are `system`, `user`, `assistant` and `tool`; a `tool` message holds one result. Output messages add
`finish_reason`, the provider's own word, empty if none came, and `finish_message` if it explains that word.
The parts, by `type`:

    text                        content
    reasoning                   content?
    tool_call                   id?, name, arguments (parsed; text if they are not JSON), namespace?
    tool_call_response          id?, name?, namespace?, response, attachments? (media parts), is_error?
    server_tool_call            id?, name, server_tool_call
    server_tool_call_response   id?, server_tool_call_response
    blob, uri, file             modality, mime_type?, and content (base64), uri or file_id

`namespace` is an OpenAI namespace or an Anthropic toolset. A server tool is one that the provider ran.

Any part may hold `state`, `{format name: fields}`: signatures and the like, which only that format's provider accepts.
A part of another kind keeps its wire `type`.
"""

UNREADABLE = Unknown("request.unreadable")
LATEST = 2**63  # As the time at which a request was sent, this means after all others.
UNTYPED_ERROR = "_OTHER"  # This is OpenTelemetry's `error.type` for an error that names none.


class Request(msgspec.Struct, kw_only=True):
    tools: Offered
    sent_ns: int = LATEST
    model: str | None = None
    source: str | None = None  # This is set when the list may differ from what the model had.
    carried: bool = False  # The list depends on an earlier call, whose history the server holds.
    choice: ToolChoice | None = None
    system: list[Json] = []  # These are parts, as in a message.
    messages: list[Message] = []
    parameters: Json = {}  # These are ready-made `gen_ai.request.*` attributes, from an allow-list.
    stream: bool = False
    clean: bool = False  # The body is known to hold no credential.
    family: str | None = None  # For `bedrock-invoke`, this is the format that the body is written in.
    turn: Any = None  # In a conversation that the server holds, `remember` needs this once the response has come.


class Response(msgspec.Struct, kw_only=True):
    id: str | None = None
    model: str | None = None
    messages: list[Message] = []  # There is one for each candidate.
    usage: dict[str, int] = {}  # These are ready-made `gen_ai.usage.*` attributes. Input tokens include cached ones.
    billing: Json = {}  # These are ready-made attributes for what else decides the price.
    complete: bool = True  # This is false for a stream without its terminal event.
    outcome: Literal["submitted", "cancelled"] | None = None  # The provider may say why it is not complete.
    error: tuple[str, str] | None = None  # These are the type and message of an error that the payload reports.
    tools: Offered | None = None  # This replaces the request's list, where only the response shows it.
    source: str | None = None  # This is the source of that list.

    @property
    def answered(self) -> bool:
        """Nothing that we record is still to come, though a stream's closing event may be."""
        return self.complete or bool(
            self.usage and self.messages and all(m.get("finish_reason") for m in self.messages)
        )


class Format(Protocol):
    """One wire format. Reading takes what was on the wire and needs no SDK."""

    name: str  # This is recorded as `raindrop.request.format`.
    operation: str  # This is recorded as `gen_ai.operation.name`.

    def read_request(self, body: bytes, path: str = "", sent_ns: int = LATEST) -> Request:
        """`path` is the URL's, without its query: some formats name the model and the stream flag there."""

    def read_response(self, request: Request, payload: bytes | list[Json]) -> Response:
        """Fold a whole or cut-off payload (JSON, SSE, JSON lines, AWS frames), or events that an SDK has parsed."""

    def redact(self, request: Request, body: bytes) -> bytes:
        """The body less its credentials; the same object if it holds none; empty if it cannot be read."""
