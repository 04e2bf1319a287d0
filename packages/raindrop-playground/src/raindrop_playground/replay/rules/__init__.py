"""What providers and their models refuse in a request, beyond its tools, which `raindrop.tools.check` judges.

The provider took the recorded request, so a rule changes only what the replay puts in a new setting.
"""

from raindrop.tools.jsonio import dumps, loads
from raindrop_playground.replay.rules import bedrock, claude, gemini, openai
from raindrop_playground.replay.rules.outgoing import Outgoing

__all__ = ["Outgoing", "apply"]

# Each of these looks at a request and does nothing unless it is for its own provider, format or model.
_FOR_SETTINGS = (claude.fit_settings, bedrock.fit_settings, gemini.fit_settings, openai.fit_settings)
_FOR_A_NEW_MODEL = (claude.fit_request, gemini.fit_request, openai.fit_request)
_REVIEWS = (claude.review, gemini.review, openai.review)


def apply(request: Outgoing, *, new_model: bool, new_parameters: bool, drop_thinking: bool) -> None:
    """`drop_thinking` drops Claude's signed thinking even though this request does not force it."""
    moved = new_model or request.foreign or request.recorded is None
    if moved or new_parameters:
        request.body = loads(dumps(request.body))  # it shares objects with the recorded body, which must not change
        for rule in (_FOR_SETTINGS + _FOR_A_NEW_MODEL) if moved else _FOR_SETTINGS:
            rule(request)
    claude.drop_stale_thinking(request, everywhere=drop_thinking)
    claude.add_headers(request)
    for review in _REVIEWS:
        review(request)
