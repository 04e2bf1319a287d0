"""Gemini generateContent, on the Gemini API and on Vertex. Any field may be in camel case or in snake case."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from raindrop.formats import billing, parts
from raindrop.formats.model import Message, Request, Response
from raindrop.formats.parts import Pieces, grow, string
from raindrop.formats.reader import Reader, read_parameters
from raindrop.tools.dialects.gemini import camel_fields
from raindrop.tools.jsonio import Json, objects, present
from raindrop.tools.model import Tool, Unknown

NAME = "gemini"

_PATH = re.compile(r"([^/]+):(streamGenerateContent|generateContent)$").search
_PATH_STEPS = re.compile(r"\.([^.\[]+)|\[(\d+)\]|\[['\"](.*?)['\"]\]").findall
# Finish reasons come as numbers under `enum-encoding=int`, which the older Vertex client asks for.
_FINISH_REASONS = dict(enumerate(("STOP", "MAX_TOKENS", "SAFETY", "RECITATION", "OTHER"), 1))
# Hosted tools leave no part, only metadata on the candidate.
_TOOL_BY_SOURCE = {"web": "google_search", "maps": "google_maps", "retrievedContext": "file_search"}
_TOOL_BY_TYPE = {"GOOGLE_SEARCH_WEB": "google_search", "GOOGLE_SEARCH_IMAGE": "google_search"}


class Gemini(Reader):
    name = NAME
    operation = "generate_content"
    dialect_name = "gemini"
    prompt_fields = ("contents",)

    def read_route(self, request: Request, fields: Json, path: str) -> None:
        if match := _PATH(unquote(path)):
            request.model = match[1]
            request.stream = match[2].startswith("stream")

    def read_settings(self, fields: Json) -> Json:
        return read_parameters(fields.get("generationConfig") or fields.get("generation_config"))

    def read_tools(self, entries: Any) -> list[Tool]:
        return super().read_tools(_listed(entries))

    def read_other_tools(self, request: Request, fields: Json) -> None:
        if fields.get("cachedContent") or fields.get("cached_content"):
            request.tools = Unknown("gemini.cached_content")

    def read_prompt(self, fields: Json) -> tuple[list[Json], list[Message]]:
        messages: list[Message] = []
        for content in _listed(fields["contents"]):
            parts.add_turn(messages, content.get("role") or "user", _read_parts(content))
        return _read_parts(fields.get("systemInstruction") or fields.get("system_instruction") or {}), messages

    def fold(self, response: Response, reply: Json, events: Iterator[Json]) -> None:
        candidates: dict[int, Json] = reply.setdefault("streamed", {})
        for event in events:
            if not event.get("usageMetadata"):  # An empty one must not erase the counts of an earlier event.
                event = {**event, "usageMetadata": reply.get("usageMetadata")}
            reply.update(event, streamed=candidates)
            for piece in event.get("candidates") or ():
                index = piece.get("index", 0)
                if index not in candidates:
                    candidates[index] = {"content": {"parts": []}}
                candidate = candidates[index]
                for key, value in piece.items():
                    if value and key == "content":
                        for part in value.get("parts") or ():
                            _add_part(candidate[key]["parts"], part)
                    elif value:
                        candidate[key] = value
        reply["candidates"] = list(candidates.values())
        finished = bool(candidates) and all("finishReason" in candidate for candidate in candidates.values())
        response.complete = finished or bool(_block_reason(reply))

    def read_summary(self, request: Request, response: Response, reply: Json) -> None:
        response.id = string(reply.get("responseId"))
        response.model = string(reply.get("modelVersion"))
        if usage := reply.get("usageMetadata"):
            reasoning = usage.get("thoughtsTokenCount")
            response.usage = parts.usage(
                parts.total(usage.get("promptTokenCount"), usage.get("toolUsePromptTokenCount")),
                parts.total(usage.get("candidatesTokenCount"), reasoning),
                usage.get("cachedContentTokenCount"),
                reasoning=reasoning,
            )
            response.billing = billing.of_gemini(usage)

    def read_output(self, request: Request, response: Response, reply: Json) -> None:
        for candidate in reply.get("candidates") or ():
            found = _read_parts(candidate.get("content") or {})
            reason = candidate.get("finishReason")
            if "groundingMetadata" in candidate or "urlContextMetadata" in candidate:
                called = {part["name"] for part in found if part["type"] == "server_tool_call"}
                found[:0] = [call for call in _hosted_calls(candidate) if call["name"] not in called]
            answer = parts.answer(found, _FINISH_REASONS.get(reason, reason))
            response.messages.append(answer | present(finish_message=string(candidate.get("finishMessage"))))
        if not response.messages and (reason := _block_reason(reply)):
            response.messages = [parts.answer([], reason)]


def _listed(value: Any) -> Any:
    """Gemini takes a single object wherever it takes a list of them."""
    return [value] if isinstance(value, dict) else value


def _block_reason(reply: Json) -> Any:
    feedback = reply.get("promptFeedback")
    return feedback.get("blockReason") if isinstance(feedback, dict) else None


def _add_part(held: list[Json], part: Json) -> None:
    """Add a streamed part to those held.

    Whatever will grow is copied first, since events may be the SDK's own objects.
    """
    last = held[-1] if held else {}
    if "text" in part and "text" in last and part.get("thought") == last.get("thought"):
        if "thoughtSignature" not in last:
            grow(last, "text", part["text"])
            if len(part) > 1:
                last.update(part, text=last["text"])
            return
    elif (piece := part.get("functionCall")) is not None:  # Vertex can stream a call's arguments, value by value.
        if not last.get("functionCall", {}).get("willContinue"):
            last = {**part, "functionCall": {**piece, "partialArgs": []}}
            held.append(last)
        last["functionCall"]["willContinue"] = piece.get("willContinue")
        last["functionCall"]["partialArgs"].extend(piece.get("partialArgs") or ())
        return
    held.append({**part})


def _assemble(pieces: list[Json]) -> Json:
    """Arguments from their values, each at a JSON path; a string may come in several pieces."""
    values: Json = {}
    for piece in pieces:
        if "stringValue" in piece:
            grow(values, piece["jsonPath"], piece["stringValue"])
        elif piece.keys() & {"numberValue", "boolValue", "nullValue"}:
            values[piece["jsonPath"]] = piece.get("numberValue", piece.get("boolValue"))
    root: Json = {}
    for path, value in values.items():
        holder: Any = root
        leaf = string(value) if type(value) is Pieces else value
        steps = [int(index) if index else name or quoted for name, index, quoted in _PATH_STEPS(path)]
        for step, following in zip(steps, [*steps[1:], None], strict=True):
            container: Any = [] if type(following) is int else {}
            fresh = leaf if following is None else container
            if type(holder) is list and step == len(holder):
                holder.append(fresh)
            holder = holder[step] if type(holder) is list else holder.setdefault(step, fresh)
    return root


def _hosted_calls(candidate: Json) -> Iterator[Json]:
    grounding = candidate.get("groundingMetadata") or {}
    names = {_TOOL_BY_SOURCE.get(kind): None for chunk in objects(grounding.get("groundingChunks")) for kind in chunk}
    if candidate.get("urlContextMetadata"):
        yield parts.server_call(None, "url_context", {"type": "url_context", **candidate["urlContextMetadata"]})
        names.pop("google_search", None)  # Fetched pages are cited as web results too, so those alone prove no search.
    if queries := grounding.get("webSearchQueries"):
        names["google_search"] = None
    for name in filter(None, names):
        yield parts.server_call(None, name, parts.part(name, queries=queries if name == "google_search" else None))


def _read_parts(content: Json) -> list[Json]:
    found = []
    for given in _listed(content.get("parts")) or ():
        if len(given) == 1 and "text" in given:  # Most parts are plain text, and have no key to respell.
            found += parts.text(given["text"])
            continue
        part = camel_fields(given)
        state = parts.state(NAME, part, "thoughtSignature")
        read = _read_part(part)
        if state:  # A signature may come on an empty text, and a replay must still send it back.
            read = [{**(read[0] if read else {"type": "text", "content": ""}), "state": state}]
        found += read
    return found


def _read_part(part: Json) -> list[Json]:
    if "text" in part:
        return parts.reasoning(part["text"]) if part.get("thought") else parts.text(part["text"])
    if call := part.get("functionCall"):
        given = _assemble(call["partialArgs"]) if call.get("partialArgs") else call.get("args")
        return [parts.tool_call(call.get("id"), call.get("name"), given)]
    if result := part.get("functionResponse"):
        media = _read_parts(result) or None
        return [parts.tool_result(result.get("id"), result.get("response"), result.get("name"), attachments=media)]
    if data := camel_fields(part.get("inlineData") or part.get("fileData") or {}):
        return [parts.media(None, data.get("mimeType"), data=data.get("data"), uri=data.get("fileUri"))]
    kind = next((key for key in part if key not in ("thought", "thoughtSignature")), None)
    if kind is None:
        return []
    wire = {"type": kind, kind: part[kind]}
    if kind in ("executableCode", "toolCall"):
        hosted = camel_fields(part[kind]).get("toolType", "code_execution")
        return [parts.server_call(part[kind].get("id"), _TOOL_BY_TYPE.get(hosted) or hosted.lower(), wire)]
    if kind in ("codeExecutionResult", "toolResponse"):
        return [parts.server_result(part[kind].get("id"), wire)]
    return [parts.other(wire)]


FORMAT = Gemini()
