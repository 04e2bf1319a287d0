import json
import os
import runpy
import subprocess
import sys
from collections import Counter

import anthropic
import openai
import pytest

from raindrop import testing
from support.data import ROOT

EXAMPLES = ROOT / "examples"
USUAL = ["lookup_order", "track_parcel"]
TURNS = [
    (USUAL, ["track_parcel"]),
    (USUAL, []),
    ([*USUAL, "refund"], ["refund"]),
    ([*USUAL, "refund"], []),
    (USUAL, ["lookup_order"]),
    (USUAL, []),
]


@pytest.fixture
def run_example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["support_agent.py", *arguments])
        with testing.capture() as calls:
            runpy.run_path(str(EXAMPLES / "support_agent.py"), run_name="__main__")
        return calls

    yield run
    sys.modules.pop("scripted_provider", None)


@pytest.mark.parametrize("sdk", ["openai", "anthropic"])
def test_refund_is_missing_from_the_turn_that_needs_it(run_example, sdk, capsys, monkeypatch, provider):
    for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "http_proxy"):
        monkeypatch.setenv(name, provider.url)
    monkeypatch.setenv("NO_PROXY", "")
    monkeypatch.setenv("no_proxy", "")
    calls = run_example("--sdk", sdk)
    assert [(call.tool_names, call.called) for call in calls] == TURNS
    out, err = capsys.readouterr()
    assert "Order 1042 is refunded." in out
    assert "Order 1043 is delivered. I am sorry" in out
    assert "scripted provider" in err
    assert provider.requests == []


def test_only_live_uses_the_users_key(run_example, monkeypatch, provider, capsys):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", "the-users-key")
    run_example("--live", "Hello")
    assert provider.last.headers["authorization"] == "Bearer the-users-key"
    assert "scripted" not in capsys.readouterr().err


def test_the_scripted_provider_streams_a_refund_once_that_tool_is_offered(run_example):
    import scripted_provider

    request = {"model": "m", "messages": [{"role": "user", "content": "I want my money back for order 1043"}]}
    with scripted_provider.serve() as url, testing.capture() as calls:
        tools = [{"type": "function", "function": {"name": "refund"}}]
        list(openai.OpenAI(base_url=url).chat.completions.create(**request, tools=tools, stream=True))
        tools = [{"name": "refund", "input_schema": {"type": "object"}}]
        with anthropic.Anthropic(base_url=url).messages.stream(**request, tools=tools, max_tokens=9) as stream:
            assert stream.get_final_message().content[0].input == {"order_id": 1043}
    assert [call.called for call in calls] == [["refund"]] * 2


def test_raindrop_run_stores_the_examples_calls(tmp_path):
    def raindrop(*arguments):
        command = [os.path.join(os.path.dirname(sys.executable), "raindrop"), *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout

    raindrop("run", str(EXAMPLES / "support_agent.py"))
    calls = json.loads(raindrop("calls", "--json"))
    assert [(call["tools"], call["called"]) for call in calls] == TURNS
    assert list(Counter(call["trace_id"] for call in calls).values()) == [2, 2, 2]
    assert [call["failed_tools"] for call in calls] == [["track_parcel"], [], [], [], [], []]
    assert "1 error: the carrier refused our API key" in raindrop("why", "track_parcel")
    assert "> Order 1043 is the wrong tea." in raindrop("trace")
