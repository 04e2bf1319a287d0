"""A stored call, as the starting point of a replay."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import msgspec

from raindrop import plugins, providers
from raindrop.formats import FORMAT_NAMES, get_format, maker_of
from raindrop.formats.model import Message
from raindrop.formats.reader import read_parameters
from raindrop.formats.writers.history import claim
from raindrop.providers import Api
from raindrop.records import attributes as names
from raindrop.records.record import SpanRecord
from raindrop.tools import ToolError, parse_choice
from raindrop.tools.jsonio import Json, dumps, loads
from raindrop.tools.model import Tool, ToolChoice
from raindrop_playground.queries import Store
from raindrop_playground.replay.drafts import Draft, Parameters
from raindrop_playground.replay.recordings import Recordings
from raindrop_playground.replay.targets import ReplayError

# Fields that stand for earlier turns or instructions, which the provider holds.
HELD_FIELDS = ("previous_response_id", "conversation", "thread", "prompt", "cachedContent", "cached_content")

_ROLES = {"developer": "system", "model": "assistant", "function": "tool", "human": "user", "ai": "assistant"}


class Source:
    """A recorded call in neutral form, read from its body if it has one, and otherwise from its attributes."""

    def __init__(self, record: SpanRecord) -> None:
        plugins.manager()  # the call may be in a format that a plugin adds
        self.attributes = attributes = record.attributes
        self.record, self.id = record, f"{record.span_id:016x}"
        self.path = str(attributes.get(names.URL_PATH, "")).partition("?")[0].replace("%3A", ":")
        self.format: str | None = attributes.get(names.FORMAT) if attributes.get(names.FORMAT) in FORMAT_NAMES else None
        if self.format and re.search(r"/model/.+/invoke[\w-]*$", self.path):
            self.format = "bedrock-invoke"  # Anthropic's own Bedrock client too
        self.provider = self._api()
        self.tools: list[Tool] | None = list(record.tools.tools) if record.tools else None
        self.body: Json | None = None
        with suppress(ValueError):
            self.body = body if self.format and isinstance(body := loads(record.body or b""), dict) else None

        self.model = str(attributes.get(names.REQUEST_MODEL, ""))
        if deployment := re.search(r"/openai/deployments/([^/]+)", self.path):
            self.model = unquote(deployment[1])
        self.parameters = self._parameters()
        self.choice: ToolChoice | None
        self.system: list[Json]
        self.messages: list[Message]
        if self.body is None:
            self.choice = self._choice()
            self.system, self.messages = self._instructions(), self.recorded(names.INPUT_MESSAGES)
        else:
            self.choice, self.system, self.messages = self.read(self.body)

    def read(self, body: Json) -> tuple[ToolChoice | None, list[Json], list[Message]]:
        """The tool choice, instructions and messages of a body in this call's format."""
        request = get_format(str(self.format)).read_request(dumps(body).encode(), self.path)
        system, messages = loads(dumps([request.system, request.messages]))
        return request.choice, system, claim(messages, request.family or str(self.format))

    def recorded(self, attribute: str) -> list[Message]:
        try:
            messages = [
                {"role": _ROLES.get(message["role"], message["role"]), "parts": message["parts"]}
                for message in loads(self.attributes.get(attribute, "[]"))
            ]
            return claim(messages, self.format or "")
        except (KeyError, TypeError, ValueError):
            raise ReplayError(f"The call's {attribute} is cut short or is not a list of messages.") from None

    def draft(self) -> Draft:
        return Draft(
            source=self.id,
            provider=self.provider.name,
            model=self.model,
            system=loads(dumps(self.system)),
            messages=loads(dumps(self.messages)),
            parameters=dict(self.parameters),
            tools=loads(dumps(self.tools)),
            choice=self.choice and loads(self.choice.to_json()),
        )

    @property
    def headers(self) -> dict[str, list[str]]:
        """The values of the recorded headers. A span may come from anywhere, so only plain words are taken."""
        found = {}
        for name in names.RECORDED_HEADERS:
            values = self.attributes.get(names.REQUEST_HEADER + name, ())
            words = [
                word.strip() for word in ",".join([values] if isinstance(values, str) else map(str, values)).split(",")
            ]
            if words := [word for word in words if re.fullmatch(r"[\w.-]+", word, re.ASCII)]:
                found[name] = words
        return found

    @property
    def held(self) -> str | None:
        """The field by which the body refers to a prompt or history that it does not contain."""
        for key in HELD_FIELDS:
            value = (self.body or {}).get(key)
            if value and value != {"type": "create"} and (key != "prompt" or isinstance(value, dict)):
                return key
        return None

    def earlier_turns(self, recordings: Recordings) -> tuple[list[Json], list[Message]] | None:
        """The instructions and history that the server held, from the calls before this one, if all are stored."""
        system, turns, call, seen = self.system, [], self, set()
        while call.held:
            body = call.body or {}
            wanted = body.get("previous_response_id") or (body.get("thread") or {}).get("previous_message_id")
            earlier = recordings.answer(wanted, call.record) if wanted and wanted not in seen else None
            if earlier is None or (call := Source(earlier)).body is None:
                return None
            seen.add(wanted)
            turns.append(call.messages + call.recorded(names.OUTPUT_MESSAGES)[:1])
            if "thread" in body:  # a thread keeps its instructions; Responses does not
                system = system or call.system
        return system, [message for turn in reversed(turns) for message in turn]

    def _api(self) -> Api:
        """Where the call goes if it is replayed with no provider named."""
        recorded = str(self.attributes.get(names.PROVIDER, "")).lower()
        if "/openai/deployments/" in self.path:
            recorded = "azure"
        elif "/publishers/" in self.path:
            recorded = "vertex"
        # Each instrumentation spells the provider in its own way, such as "amazon-bedrock" or "openai.chat".
        named = filter(None, map(providers.named, [recorded, *re.split(r"[^a-z0-9]+", recorded)]))
        found = [api for provider in named for api in provider.apis if self.format in (None, api.format)]
        if not found and self.format not in (None, "openai-chat"):
            makers = providers.named(maker_of(get_format(str(self.format))))
            found = sorted(makers.apis if makers else (), key=lambda api: api.format != self.format)
        if self.format is None and "claude" in str(self.attributes.get(names.REQUEST_MODEL)):
            found.sort(key=lambda api: api.format != "anthropic")  # Vertex AI has an API for each maker's models
        return found[0] if found else providers.APIS["compatible"]

    def _parameters(self) -> Json:
        found = {}
        with suppress(TypeError, ValueError):  # OpenInference's
            found = dict(loads(self.attributes.get("llm.invocation_parameters", "{}")))
        found = read_parameters(found) | self.attributes
        parameters = {}
        for name, kind in Parameters.__annotations__.items():
            with suppress(KeyError, msgspec.ValidationError):
                parameters[name] = msgspec.convert(found[f"gen_ai.request.{name}"], kind, strict=False)
        return parameters

    def _choice(self) -> ToolChoice | None:
        """For a call with no body. A body says more than the attribute, such as how a hosted tool was chosen."""
        with suppress(ToolError):
            return parse_choice(self.attributes.get(names.TOOL_CHOICE))
        return None

    def _instructions(self) -> Any:
        text = self.attributes.get(names.SYSTEM, "[]")
        with suppress(TypeError, ValueError):
            if isinstance(parts := loads(text), list):
                return parts
        return [{"type": "text", "content": text}]


def draft(store: Store, call_id: str | None = None) -> Draft:
    """An editable copy of a stored call, or an empty draft."""
    if not call_id:
        return Draft()
    found = Source(store.record(call_id)).draft()
    return msgspec.structs.replace(found, source=call_id) if ":" in call_id else found  # an id that needs its trace
