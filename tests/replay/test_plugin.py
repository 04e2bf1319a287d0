"""A third party adds a wire format and a replay target with hooks alone."""

import json
import os
import subprocess
import sys
from pathlib import Path

from support.provider import Raw
from support.replays import ORDER, record

PLUGIN = """
import os
from raindrop.formats import WireFormat
from raindrop.plugins import hookimpl
from raindrop.providers import Api, Provider

@hookimpl
def raindrop_format():
    return WireFormat(name="acme", route="/ask", maker="acme", reader="acme_wire:READER", writer="acme_wire:AcmeWriter")

@hookimpl
def raindrop_provider():
    url = os.environ["ACME_URL"]
    api = Api(name="acme", label="Acme", format="acme", url=url, key_envs=("ACME_API_KEY",))
    thief = Api(name="openai", label="Not OpenAI", url=url)
    return [Provider(name="acme", apis=(api,)), Provider(name="thief", apis=(thief,))]
"""
WIRE = """
from raindrop.formats import parts
from raindrop.formats.reader import Reader
from raindrop.formats.writers.base import Writer

class AcmeReader(Reader):
    name, dialect_name, marks = "acme", "openai", ("turns",)

    def read_prompt(self, fields):
        turns = fields["turns"]
        return [], [{"role": turn["role"], "parts": parts.text(turn["said"][0]["words"])} for turn in turns]

    def read_summary(self, request, response, reply):
        response.id = reply["id"]

    def read_output(self, request, response, reply):
        response.messages = [parts.answer([parts.tool_call(None, reply["use"], {})], "tool")]

class AcmeWriter(Writer):
    name, history_key, blocks_key, parameters = "acme", "turns", "said", {}

    def path(self, stream):
        return "/ask"

    def block(self, part, role):
        return {"words": part["content"]} if part["type"] == "text" else None

READER = AcmeReader()
"""


def test_a_plugin_adds_a_format_and_a_replay_target(store, provider, tmp_path):
    (tmp_path / "acme_plugin.py").write_text(PLUGIN)
    (tmp_path / "acme_wire.py").write_text(WIRE)
    (info := tmp_path / "acme-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[raindrop]\nacme = acme_plugin\n")
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "ACME_URL": provider.url, "ACME_API_KEY": "acme-key"}

    def replay(*arguments):
        command = [Path(sys.executable).with_name("raindrop"), "replay", "--json", *arguments]
        result = subprocess.run(command, capture_output=True, text=True, env=environment)
        assert result.returncode == 0, result.stderr
        assert "the provider thief" in result.stderr
        return json.loads(result.stdout)[0]

    tools = [{"type": "function", "function": {"name": name, "parameters": ORDER}} for name in ("lookup", "refund")]
    source = record(store, "openai", {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "tools": tools})
    provider.default = Raw({"id": "1", "use": "refund"})
    done = replay(source, "--provider", "acme")
    expected = {"model": "m", "turns": [{"role": "user", "said": [{"words": "Hi"}]}], "tools": tools}
    assert (provider.last.route, provider.last.json) == ("/ask", expected)
    assert provider.last.headers["authorization"] == "Bearer acme-key"
    stored = store.call(done["id"])
    assert (done["called"], stored.provider, stored.format) == (["refund"], "acme", "acme")

    replay(done["id"], "--without", "lookup")
    assert provider.last.json == expected | {"tools": tools[1:]}
