"""Whether a body that was sent to a model's path is a request to a model, without reading the prompt."""

import functools
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import msgspec

from raindrop.formats.model import Format
from raindrop.providers import provider_for


class _Turn(msgspec.Struct):
    role: str


class _Content(msgspec.Struct):
    parts: msgspec.Raw


# Any other field that holds a prompt may be of any type.
_PROMPT_TYPES: dict[str, Any] = {"messages": list[_Turn], "contents": list[_Content] | _Content}


def is_model_request(wire_format: Format, url: object, body: bytes | str) -> bool:
    """It must hold a prompt where its format has one, and name a model unless its address settles that."""
    fields = getattr(wire_format, "prompt_fields", ("messages",))
    try:
        model, *prompts = msgspec.structs.astuple(_decoder(fields)(body))
    except (ValueError, RecursionError):
        return False
    return any(prompts) and (bool(model) or _needs_no_model(wire_format, url))


@functools.cache
def _decoder(prompt_fields: tuple[str, ...]) -> Callable[[bytes | str], Any]:
    prompts = [(name, _PROMPT_TYPES.get(name, msgspec.Raw), None) for name in prompt_fields]
    return msgspec.json.Decoder(msgspec.defstruct("Shape", [("model", str | None, None), *prompts])).decode


def _needs_no_model(wire_format: Format, url: object) -> bool:
    """Whether the body may lack a model.

    Some formats name it in the path. At a provider's own host, an agent or a stored prompt may choose it.
    """
    address = urlsplit(str(url))
    return bool(provider_for(address.hostname or "", None, "") or wire_format.read_request(b"{}", address.path).model)
