"""Why an answer may lack the tool call that was wanted: how it ended, and calls that it only spells out."""

import re
from collections.abc import Iterable

ENDINGS = {  # Providers' finish reasons, in lower case.
    "length": "token_limit",
    "max_tokens": "token_limit",
    "max_output_tokens": "token_limit",
    "model_length": "token_limit",
    "model_context_window_exceeded": "token_limit",
    "content_filter": "content_filter",
    "content-filter": "content_filter",
    "content_filtered": "content_filter",
    "guardrail_intervened": "content_filter",
    "refusal": "content_filter",
    "safety": "content_filter",
    "recitation": "content_filter",
    "blocklist": "content_filter",
    "prohibited_content": "content_filter",
    "spii": "content_filter",
    "malformed_function_call": "malformed_call",
    "malformed_tool_use": "malformed_call",
    "unexpected_tool_call": "malformed_call",
}

UNRECORDED = "unrecorded"  # the ending of an answer of which the span does not tell what it called

_NAME = r"([A-Za-z_][A-Za-z0-9_.-]{0,127})"
WRITTEN_CALLS = (
    r'"(?:name|tool|function)" ?: ?"' + _NAME + r'",\s*"(?:arguments|parameters|input|args)" ?:',
    r'(?:<function=|<invoke name="|<tool_call>\s*|\[TOOL_CALLS\]|to=functions\.)' + _NAME,
    r"Action: " + _NAME + r"\s*Action Input:",
    r"^\s*(?:```[a-z_]*\s*)?(?:\[|print\(default_api\.)?" + _NAME + r"\((?:\w+ ?=|\{)",
)
"""How models' chat templates spell a call. ClickHouse runs these too, so they keep to the syntax of RE2."""


def ending(finish_reasons: Iterable[str]) -> str | None:
    return next((ENDINGS[reason.lower()] for reason in finish_reasons if reason.lower() in ENDINGS), None)


def written_call(text: str) -> str | None:
    """The name of the tool whose call the text spells out."""
    for pattern in WRITTEN_CALLS:
        if found := re.search(pattern, text):
            return found[1]
    return None
