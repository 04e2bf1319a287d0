"""`raindrop ui` as a user starts it, and a browser that stays on this machine."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import pytest

RAINDROP = Path(sys.executable).with_name("raindrop")
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@dataclass
class Viewer:
    url: str  # as printed, with the token
    process: subprocess.Popen

    @property
    def pid(self):
        return self.process.pid

    @property
    def origin(self):
        return "http://" + urlsplit(self.url).netloc

    @property
    def headers(self):
        return {"Authorization": "Bearer " + self.url.partition("token=")[2]}

    def stop(self):
        self.process.terminate()
        self.process.wait()


@contextmanager
def viewer(db, *options, **environment):
    command = [RAINDROP, "ui", "--port", "0", "--db", db, *options]
    with subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            assert url.startswith("http://"), f"raindrop ui ended with status {process.wait()}"
            yield Viewer(url, process)
        finally:
            process.terminate()


@contextmanager
def chromium():
    playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=program, args=OFFLINE) as browser,
    ):
        yield browser


@contextmanager
def watched_page(browser, origin, **options):
    """A page that fails on a script error, a breach of its security policy, or a request to anywhere else."""
    with browser.new_context(base_url=origin, **{"viewport": {"width": 1366, "height": 800}, **options}) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(30_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith((origin, "data:")) or faults.append(request.url))

        def logged(message):
            if message.type == "error" and not message.text.startswith("Failed to load resource"):
                faults.append(message.text)

        page.on("console", logged)
        yield page
        assert faults == [], faults


def function(name, description="Does a thing"):
    schema = {"type": "object", "properties": {"order_id": {"type": "integer"}}}
    return {"type": "function", "name": name, "description": description, "inputSchema": schema}


def model_span(number, tools, *, called=(), said="Hello", trace=None, attributes=None, **fields):
    """A model call in OTLP's JSON, as a program in another language would send it."""
    calls = [{"type": "tool_call", "id": "c", "name": name, "arguments": {"order_id": 1}} for name in called]
    values = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": f"model-{number}",
        "gen_ai.input.messages": json.dumps([{"role": "user", "parts": [{"type": "text", "content": said}]}]),
        "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": calls}]),
        "ai.prompt.tools": None if tools is None else [json.dumps(tool) for tool in tools],
        "raindrop.tools.capture": None if tools is None or "ai.prompt.tools.source" in (attributes or ()) else "exact",
    }
    return span(number, values | (attributes or {}), trace=trace, **fields)


def span(number, attributes, *, trace=None, **fields):
    return {
        "traceId": f"{trace or number:032x}",
        "spanId": f"{number:016x}",
        "name": "chat",
        "startTimeUnixNano": str(1_700_000_000 * 10**9 + number * 10**9),
        "endTimeUnixNano": str(1_700_000_001 * 10**9 + number * 10**9),
        "attributes": _pairs(attributes),
        **fields,
    }


def export(*spans, release=None):
    resource = {"attributes": _pairs({"service.name": "shop", "service.version": release})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": list(spans)}]}]}


def _pairs(values):
    return [{"key": key, "value": _value(value)} for key, value in values.items() if value is not None]


def _value(value):
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(_value, value))}}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": _pairs(value)}}
    kind = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}[type(value)]
    return {kind: json.dumps(value) if kind == "intValue" or value != value else value}  # NaN is text too
