"""The shapes in which collectors and back ends save OTLP JSON. Each takes spans, and gives a file's text."""

import json
import re

from support.viewer import export


def _lines(*spans, **options):
    return "".join(json.dumps(export(span), **options) + "\n" for span in spans)


def _whole(*spans):
    return json.dumps(export(*spans))


def _phoenix(*spans):
    """Its keys are in snake case, and the kinds of value that are unset are null."""
    page = json.dumps({"data": spans, "next_cursor": None})
    page = re.sub(r'(?<!\\)"[a-zA-Z]+":', lambda key: re.sub("([A-Z])", r"_\1", key[0]).lower(), page)
    return page.replace('{"array_value"', '{"string_value": null, "array_value"')


SHAPES = {
    "Phoenix": _phoenix,
    "array": lambda *spans: json.dumps([export(span) for span in spans], indent=1),
    "lines": _lines,
    "lines through jq": lambda *spans: _lines(*spans, indent=2),
    "batches": lambda *spans: _whole(*spans).replace("resourceSpans", "batches"),
    "envelope": lambda *spans: json.dumps({"trace": export(*spans)}),
    "older scope key": lambda *spans: _whole(*spans).replace("scopeSpans", "instrumentationLibrarySpans"),
}
