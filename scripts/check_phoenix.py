"""Send model calls to a real Phoenix server, and read them back through its API. Linux only.

    python scripts/check_phoenix.py

Phoenix's gRPC port listens on every interface, so the server and the check run in a network namespace that has
loopback alone. Making one needs root.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

from check_installs import ROOT, environment

PHOENIX = ["arize-phoenix==20.26.1", "opentelemetry-sdk<1.46"]  # it cannot be imported beside 1.46
URL = "http://127.0.0.1:16006"
SETTINGS = {
    "PHOENIX_HOST": "127.0.0.1",
    "PHOENIX_PORT": "16006",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_ENABLE_MCP_SERVER": "false",
}
SCHEMA = {"type": "object", "properties": {"order": {"type": "integer", "description": 'The "n°", or \\'}}}
QUESTION = "Refund order 7"


def wait_for(path, ready=bool):
    deadline = time.monotonic() + 300
    while time.monotonic() < deadline:
        with suppress(OSError), urllib.request.urlopen(URL + path) as answer:
            if ready(body := answer.read()):
                return body
        time.sleep(0.5)
    sys.exit(f"Phoenix gave no good answer to {path}")


@contextmanager
def serving(program):
    with tempfile.TemporaryDirectory() as folder:
        env = {**os.environ, **SETTINGS, "PHOENIX_WORKING_DIR": folder}
        with subprocess.Popen([program, "serve"], env=env, stdout=subprocess.DEVNULL) as server:
            try:
                wait_for("/healthz", lambda body: True)
                yield
            finally:
                server.terminate()


def make_calls(provider):
    import anthropic
    import openai

    import raindrop
    from support import bedrock
    from support.provider import Call, Reply

    provider.default = Reply("One moment", [Call("refund", {"order": 7})])
    gpt, claude = openai.OpenAI(base_url=provider.url), anthropic.Anthropic(base_url=provider.url)
    messages = [{"role": "user", "content": QUESTION}]
    raindrop.init(endpoint=URL, conventions=["openinference"])
    for count in (1, 128):
        named = [{"name": name, "description": "Does it"} for name in ["refund", *(f"t{i}" for i in range(1, count))]]
        with raindrop.begin(user_id="u7", event="turn", convo_id="c1"):
            tools = [{"type": "function", "function": {**each, "parameters": SCHEMA}} for each in named]
            gpt.chat.completions.create(model="m", messages=messages, tools=tools, tool_choice="required")
            tools = [{"type": "function", **each, "parameters": SCHEMA} for each in named]
            gpt.responses.create(model="m", input=messages, tools=tools, tool_choice="required")
            tools = [{**each, "input_schema": SCHEMA} for each in named]
            claude.messages.create(model="m", max_tokens=9, messages=messages, tools=tools, tool_choice={"type": "any"})
            tools = [{"toolSpec": {**each, "inputSchema": {"json": SCHEMA}}} for each in named]
            bedrock.client(provider.url).converse(
                modelId="m",
                messages=[{"role": "user", "content": [{"text": QUESTION}]}],
                toolConfig={"tools": tools, "toolChoice": {"any": {}}},
            )
    assert raindrop.flush()


def compare(span, request):
    from support.oracle import recorded_tools

    held, sent = span["attributes"], request.json.get("toolConfig", request.json)

    def under(prefix):
        return json.dumps([value for name, value in held.items() if name.startswith(prefix)])

    parameters = json.loads(held["llm.invocation_parameters"])
    choice = parameters.get("tool_choice") or parameters["toolConfig"]["toolChoice"]
    listed = [held[f"llm.tools.{index}.tool.json_schema"] for index in range(len(request.tools))]
    assert span["span_kind"] == "LLM"
    assert recorded_tools(held) == request.tools
    assert [json.loads(each) if isinstance(each, str) else each for each in listed] == sent["tools"]
    assert choice == (sent.get("tool_choice") or sent["toolChoice"])
    assert QUESTION in under("llm.input_messages.")
    assert "One moment" in under("llm.output_messages.") and "refund" in under("llm.output_messages.")
    assert (held["llm.token_count.prompt"], held["llm.token_count.completion"]) == (11, 7)
    assert (held["llm.model_name"], held["user.id"], held["session.id"]) == ("m", "u7", "c1")
    print(f"{request.format}, {len(listed)} tools: an LLM span with the tools, choice, messages and usage")


def check_import(page, requests):
    from raindrop_playground import import_traces, open_store

    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "spans.json")).write_bytes(page)
        import_traces(store := open_store(Path(folder, "traces.db")), file)
        assert [call.tools for call in store.every_call()] == [[tool["name"] for tool in it.tools] for it in requests]
    print(f"raindrop import read back all {len(requests)} calls")


def check(program):
    sys.path.insert(0, str(ROOT / "tests"))
    from support.isolation import isolate_process
    from support.provider import Provider

    isolate_process()
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with serving(program), Provider() as provider:
        make_calls(provider)
        total = len(provider.requests) + 2  # and each turn's span
        body = wait_for("/v1/projects/default/spans", lambda body: len(json.loads(body)["data"]) >= total)
        check_import(wait_for("/v1/projects/default/spans/otlpv1"), provider.requests)
    spans = sorted(json.loads(body)["data"], key=lambda span: span["start_time"])
    for span, request in zip([each for each in spans if each["parent_id"]], provider.requests, strict=True):
        compare(span, request)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--inside"]:
        sys.exit(check(sys.argv[2]))
    with environment("phoenix") as clean:
        clean.install("uv", *PHOENIX)
        inside = [sys.executable, __file__, "--inside", clean.python.with_name("phoenix")]
        sys.exit(subprocess.run(["unshare", "--net", *inside]).returncode)
