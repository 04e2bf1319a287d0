"""Replays against a real model on this machine. Opt in by naming this directory:

    LOCAL_MODEL_URL=http://127.0.0.1:8080 LOCAL_MODEL_PROVIDERS=compatible,openai-responses,anthropic pytest tests_live

It takes a call recorded in Anthropic's format, adds the tool that it lacked, and expects the model to call it.
SmolLM2-1.7B-Instruct (q8_0) under `llama-server` is enough, given a chat template that renders tools. `LOCAL_MODEL`
names the model, for a server that has several.
"""

import os

import pytest

from raindrop_playground import open_store
from support.isolation import isolate_process
from support.replays import drafted, sent

URL, MODEL = os.environ["LOCAL_MODEL_URL"].rstrip("/"), os.environ.get("LOCAL_MODEL", "local")
PROVIDERS = os.environ.get("LOCAL_MODEL_PROVIDERS", "compatible").split(",")
isolate_process()

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
RECORDED = {
    "model": "claude",
    "max_tokens": 60,
    "temperature": 0,
    "messages": [{"role": "user", "content": "What is the weather in Paris?"}],
    "tools": [{"name": "get_time", "description": "Get the local time in a city", "input_schema": CITY}],
}


@pytest.mark.timeout(900)
@pytest.mark.parametrize("provider", PROVIDERS)
def test_the_model_calls_the_tool_that_it_lacked(tmp_path, provider):
    store = open_store(tmp_path / "traces.db")
    draft = drafted(store, "anthropic", RECORDED)
    draft.provider, draft.model = provider, MODEL
    draft.base_url = URL if provider in ("anthropic", "ollama") else f"{URL}/v1"
    draft.tools.insert(0, {"name": "get_weather", "description": "Get the weather in a city", "inputSchema": CITY})

    call = store.call(sent(store, draft)["id"])

    assert [(each.name, each.arguments) for each in call.tool_calls] == [("get_weather", {"city": "Paris"})]
    assert (call.replay_of, call.tools) == (draft.source, ["get_weather", "get_time"])
