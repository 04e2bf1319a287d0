"""OpenAI's background responses: the request is accepted at once, and the program fetches the answer later."""

import functools
import re
from typing import Any

from raindrop.calls import waiting
from raindrop.calls.call import ModelCall
from raindrop.calls.httpx_taps import tap_response
from raindrop.formats.model import Response
from raindrop.guard import contained
from raindrop.plugins import Seam
from raindrop.sdks import stainless

_FETCH = re.compile(r"/responses/(?P<id>[^/?]+)(?P<cancel>/cancel)?(?:\?|$)").search


def _hold_if_accepted(call: ModelCall, response: Response) -> bool:
    """Keep the call open if OpenAI has only accepted it, and has yet to answer."""
    if response.outcome != "submitted" or not response.id:
        return False
    call.hold = functools.partial(_hold_until_answered, response)
    waiting.hold(response.id, call, response)
    return True


def _hold_until_answered(accepted: Response, call: ModelCall, fetched: Response) -> bool:
    """Keep the call open until a fetch shows its end.

    The first response is the one kept, since a stream that was resumed and left again may show no id or state.
    """
    if fetched.complete or fetched.error or fetched.outcome == "cancelled":
        return False
    waiting.hold(str(accepted.id), call, accepted)
    return True


def _call_asked_about(options: Any) -> ModelCall | None:
    """The waiting call whose answer this request fetches or cancels, if any."""
    fetch = _FETCH(options.url)
    return waiting.take(fetch["id"]) if fetch and (fetch["cancel"] or options.method.lower() == "get") else None


def _on_response(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    with contained("reading a background response"):
        options = kwargs["options"]
        response = kwargs["response"]
        if (exchange := stainless.active(client)) and exchange.call:
            if exchange.format.name == "openai-responses":
                exchange.call.hold = _hold_if_accepted
        elif call := _call_asked_about(options):
            tap_response(call, response)
    return wrapped(*args, **kwargs)


# These must be patched after the Stainless seam on the same method, so that they run before it ends the call.
SEAMS = [
    Seam("openai._base_client", "SyncAPIClient._process_response", _on_response),
    Seam("openai._base_client", "AsyncAPIClient._process_response", _on_response),
]
