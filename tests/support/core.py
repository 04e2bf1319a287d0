"""A small openai client and tracer provider for the tests of the core."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

HELLO = [{"role": "user", "content": "Hello"}]


def spec(name, description="d", **properties):
    schema = {"type": "object", "properties": properties}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


def chat_client(provider, kind="OpenAI"):
    import openai

    return getattr(openai, kind)(base_url=provider.url + "/v1", max_retries=0)


def ask(client, *names, **options):
    tools = {"tools": [spec(name) for name in names]} if names else {}
    return client.chat.completions.create(**{"model": "m", "messages": HELLO, **tools, **options})


def tracer_provider(**options):
    exporter = InMemorySpanExporter()
    provider = TracerProvider(shutdown_on_exit=False, **options)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider, exporter


def listed(span):
    """The names in a span's `ai.prompt.tools`, or None."""
    documents = span.attributes.get("ai.prompt.tools")
    return None if documents is None else [json.loads(document)["name"] for document in documents]


def run_python(source, *args, env=None, cwd=None):
    """Run a program in a process of its own, where `support` can be imported; it must succeed."""
    import os

    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1]), **(env or {})}
    command = [sys.executable, "-c", textwrap.dedent(source), *map(str, args)]
    result = subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True, timeout=150)
    assert result.returncode == 0, result.stderr
    return result
