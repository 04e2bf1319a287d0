"""One turn of a Gemini Live session, which differs little from a streamed generateContent call.

Its request is the setup in force, with what the program has added as `contents`. Its events are made by `as_event`.
"""

from raindrop.formats.gemini import Gemini
from raindrop.formats.model import Request
from raindrop.formats.parts import string
from raindrop.tools.jsonio import Json, present


class GeminiLive(Gemini):
    name = "gemini-live"

    def read_route(self, request: Request, fields: Json, path: str) -> None:
        request.model = (string(fields.get("model")) or "").rpartition("/")[2] or None
        request.stream = True


def as_event(parts: list[Json], content: Json | None = None, usage: Json | None = None) -> Json:
    """A generateContent event, from the parts, `serverContent` and `usageMetadata` of one message of the server's."""
    hosted = {key: (content or {}).get(key) for key in ("groundingMetadata", "urlContextMetadata")}
    candidate = present(content={"parts": parts}, **hosted)
    if usage and "responseTokenCount" in usage:  # Vertex already calls it `candidatesTokenCount`.
        usage = {**usage, "candidatesTokenCount": usage["responseTokenCount"]}
        usage["candidatesTokensDetails"] = usage.get("responseTokensDetails")
    return present(candidates=[candidate], usageMetadata=usage)


FORMAT = GeminiLive()
