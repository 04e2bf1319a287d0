"""What the browser tests do again and again."""

import itertools
import json

import httpx
import pytest

from support.viewer import export, model_span

expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect
expect.set_options(timeout=20_000)

_numbers = itertools.count(0x1000)


def send(ui, *spans, release=None):
    httpx.post(ui.origin + "/v1/traces", json=export(*spans, release=release), verify=False).raise_for_status()


def call(tools, *, user=None, messages=None, answer=None, attributes=None, **fields):
    """A model span that is later than all before it. Tests share a store, so each finds its own calls by `user`."""
    values = {
        "traceloop.association.properties.user_id": user,
        "gen_ai.input.messages": messages and json.dumps(messages),
        "gen_ai.output.messages": answer and json.dumps([{"role": "assistant", **answer}]),
    }
    given = {name: value for name, value in values.items() if value} | (attributes or {})
    return model_span(next(_numbers), tools, attributes=given, **fields)


def show(page, ui, *spans, path="/calls/"):
    """Stores the spans, and opens the last of them."""
    send(ui, *spans)
    page.goto(path + spans[-1]["spanId"])


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def field(scope, name):
    return scope.get_by_label(name, exact=True)


def retype(editor, text):
    """Typing over coloured text would have Chromium copy its style, which the security policy reports."""
    editor.clear()
    editor.fill(text)
