"""What the writers share."""

from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, ClassVar
from urllib.parse import quote

from raindrop.formats.model import Message
from raindrop.tools.jsonio import Json, dumps

__all__ = ["Prompt", "Writer"]


@dataclass(frozen=True, kw_only=True)
class Prompt:
    model: str
    system: list[Json] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    parameters: Json = field(default_factory=dict)  # by the names under `gen_ai.request.`
    tools: Json = field(default_factory=dict)  # the fields that hold the tools and the choice, from `convert`


@dataclass
class Writer:
    """Writes one body, and keeps a list of what it had to leave out or change."""

    name: ClassVar[str]
    history_key: ClassVar[str] = "messages"
    tools_path: ClassVar[tuple[str, ...]] = ("tools",)
    parameters: ClassVar[dict[str, str]]  # neutral name to wire name
    parameters_key: ClassVar[str | None] = None  # the object that holds them, if not the body
    valid_id: ClassVar[str | None] = None  # of a tool call; None if results are matched by name
    system_key: ClassVar[str | None] = None  # None if instructions are messages like any other
    blocks_key: ClassVar[str | None] = None  # set if a turn is one entry with a list of blocks under this key
    roles: ClassVar[dict[str, str]] = {}  # neutral role to wire role; any other is sent as the user's
    takes_blank_text: ClassVar[bool] = True  # text that is only white space; empty text is never written
    stream_key: ClassVar[str | None] = "stream"  # the field that asks for a stream; None if the path does

    model: str = ""
    joins: bool = True  # texts become one string where the format allows, since not every server takes a list
    keeps_blank_text: bool = False  # writes it even where the format refuses it
    reasoning_key: str | None = None  # of a chat message, for a server that wants its reasoning back
    losses: dict[str, None] = field(default_factory=dict)

    def path(self, stream: bool) -> str:
        """Where the body is posted, under the provider's base URL."""
        raise NotImplementedError

    @property
    def model_in_path(self) -> str:
        return quote(self.model.removeprefix("models/"), safe="")

    def write(self, prompt: Prompt) -> Json:
        system, messages = self.split(prompt)
        body = self.head(prompt)
        if self.system_key and (blocks := self.blocks(system, "system")):
            body[self.system_key] = self.system(blocks)
        body[self.history_key] = self.history(messages)
        values = {}
        for name, value in prompt.parameters.items():
            if name in self.parameters:
                values[self.parameters[name]] = value
            else:
                self.lose(f"The parameter {name} is left out: {self.name} has none.")
        return body | prompt.tools | ({self.parameters_key: values} if self.parameters_key and values else values)

    def split(self, prompt: Prompt) -> tuple[list[Json], list[Message]]:
        """The parts that go under `system_key`, and the messages that go in the history."""
        if self.system_key is None:
            return [], [*([{"role": "system", "parts": prompt.system}] if prompt.system else []), *prompt.messages]
        start = next((i for i, each in enumerate(prompt.messages) if each["role"] != "system"), len(prompt.messages))
        leading = [part for message in prompt.messages[:start] for part in message["parts"]]
        return prompt.system + leading, prompt.messages[start:]

    def head(self, prompt: Prompt) -> Json:
        return {"model": prompt.model}

    def system(self, blocks: list[Json]) -> Any:
        return blocks

    def history(self, messages: list[Message]) -> list[Json]:
        """By default, turns of the user and the model that alternate."""
        if any(message["role"] == "system" for message in messages):
            self.lose("A system message inside the conversation is sent as the user's.")
        turns = [(self.roles.get(m["role"], "user"), self.blocks(m["parts"], m["role"])) for m in messages]
        return [
            {"role": role, str(self.blocks_key): [block for _, blocks in group for block in blocks]}
            for role, group in groupby((turn for turn in turns if turn[1]), lambda turn: turn[0])
        ]

    def blocks(self, parts: list[Json], role: str) -> list[Json]:
        written = []
        for part in parts:
            if part["type"] == "text" and self._is_blank(part.get("content") or "") and not self.state(part):
                continue
            block = self.block(part, role) if role != "system" or part["type"] == "text" else None
            if block is None:
                self.leave_out(part)
            else:
                written.append(block)
        return written

    def _is_blank(self, text: str) -> bool:
        return not (text if self.takes_blank_text or self.keeps_blank_text else text.strip())

    def block(self, part: Json, role: str) -> Json | None:
        """One part on the wire; None if this format cannot carry it."""
        raise NotImplementedError

    def settle(self, body: Json) -> Json:
        """Move the tools that this format declares outside its `tools` to their own fields."""
        return body

    def faults(self, body: Json) -> list[str]:
        """Why the provider would refuse a body whose parts are each valid."""
        return [] if body.get(self.history_key) else ["There are no messages to send."]

    def state(self, part: Json) -> Json:
        """Signatures and the like. Those of other formats are never written."""
        return (part.get("state") or {}).get(self.name) or {}

    def as_recorded(self, part: Json) -> Json | None:
        """The wire form of a part that has no neutral one, if it came from this format."""
        wire = part.get(part["type"]) if part["type"].startswith("server_tool_call") else part
        if isinstance(wire, dict) and "type" in wire and self.state(part).get("own"):
            return {key: value for key, value in wire.items() if key != "state"}
        return None

    def arguments(self, part: Json) -> Json:
        value = part.get("arguments")
        if isinstance(value, dict) or value in (None, ""):
            return value or {}
        self.lose(f'The arguments of a call to {part["name"]} are not an object, so they are sent under "input".')
        return {"input": value}

    def result_text(self, part: Json) -> str:
        if part.get("is_error") and self.blocks_key is None:
            self.lose(f"A tool result loses its error flag: {self.name} has none.")
        if (parts := result_parts(part)) is None:
            return as_text(part.get("response"))
        for each in parts:
            if each["type"] != "text":
                self.lose(f"Media in a tool result is left out: {self.name} takes only text there.")
        return "\n".join(each["content"] for each in parts if each["type"] == "text")

    def leave_out(self, part: Json) -> None:
        self.lose(
            f"The history's {part.get('modality') or part['type']} parts are left out: {self.name} cannot take them."
        )

    def lose(self, what: str) -> None:
        self.losses[what] = None


def take_tools(body: Json, kind: str) -> list[Json]:
    """Remove the tools of one type from a body, and return their settings."""
    taken = [
        {k: v for k, v in tool.items() if k != "type"} for tool in body.get("tools", ()) if tool.get("type") == kind
    ]
    if taken and not (rest := [tool for tool in body.pop("tools") if tool.get("type") != kind]):
        body.pop("tool_choice", None)
    elif taken:
        body["tools"] = rest
    return taken


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else dumps(value)


def result_parts(part: Json) -> list[Json] | None:
    """A result's content, if it is a list of neutral parts rather than text or the tool's own JSON."""
    value = part.get("response")
    keys = {"text": "content", "blob": "content", "uri": "uri", "file": "file_id"}

    def is_part(each: Any) -> bool:
        return isinstance(each, dict) and isinstance(each.get(keys.get(str(each.get("type")))), str)

    return value if isinstance(value, list) and value and all(map(is_part, value)) else None


def media_type(part: Json) -> str:
    return str(part.get("mime_type") or "application/octet-stream")


def is_image(part: Json) -> bool:
    return part.get("modality") == "image" or media_type(part).startswith("image/")


def web_url(part: Json) -> str | None:
    """An address that any provider can fetch, unlike `s3://` or `gs://`."""
    uri = part.get("uri")
    return uri if isinstance(uri, str) and uri.startswith(("http://", "https://")) else None
