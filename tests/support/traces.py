"""The shapes in which collectors and back ends save OTLP JSON. Each takes spans, and gives a file's text."""

import json

from support.viewer import export


def _lines(*spans, **options):
    return "".join(json.dumps(export(span), **options) + "\n" for span in spans)


def _whole(*spans):
    return json.dumps(export(*spans))


SHAPES = {
    "array": lambda *spans: json.dumps([export(span) for span in spans], indent=1),
    "lines": _lines,
    "lines through jq": lambda *spans: _lines(*spans, indent=2),
    "batches": lambda *spans: _whole(*spans).replace("resourceSpans", "batches"),
    "envelope": lambda *spans: json.dumps({"trace": export(*spans)}),
    "older scope key": lambda *spans: _whole(*spans).replace("scopeSpans", "instrumentationLibrarySpans"),
}
