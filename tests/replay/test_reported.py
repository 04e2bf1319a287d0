"""Conversations that a provider refused, by users' reports, when they were moved to another model."""

import json
import re

import pytest
from typer.testing import CliRunner

from raindrop_playground.cli.app import app
from support.data import DATA
from support.replays import record

INPUTS = DATA.parent / "inputs"
PATHS = {
    "openai-chat": "openai",
    "openai-responses": "openai-responses",
    "bedrock-converse": "/model/{model}/converse",
    "gemini": "/v1beta/models/{model}:generateContent",
}

pytestmark = pytest.mark.skipif(not INPUTS.is_dir(), reason="the reported inputs are not in ../shared/inputs")


@pytest.fixture
def dry_run(store, provider):
    def run(name):
        case = json.loads((INPUTS / f"{name}.json").read_bytes())
        call = record(store, PATHS[case["format"]].format(model=case.get("model")), case["request"])
        options = [each.replace("PORT", str(provider.port)) for each in case["replay"]]
        result = CliRunner().invoke(app, ["replay", call, "--dry-run", *options], catch_exceptions=False)
        return json.loads(result.stdout), result.stderr

    return run


def values(body, key):
    """Every value under this key, at any depth."""
    if isinstance(body, dict):
        return [body[key]] if key in body else values(list(body.values()), key)
    return [found for each in body for found in values(each, key)] if isinstance(body, list) else []


def test_claude_is_not_sent_both_temperature_and_top_p(dry_run):
    body, said = dry_run("temperature-top-p-a")
    assert not {"temperature", "top_p"} <= body.keys()
    assert "top_p" in said


def test_blank_text_is_left_out(dry_run):
    body, _ = dry_run("blank-text-a")
    assert [block["type"] for block in body["messages"][1]["content"]] == ["tool_use"]


@pytest.mark.parametrize("name", ["result-ref-a", "result-ref-b", "object-result-dropped-a"])
def test_a_result_with_a_reference_reaches_gemini_as_text(dry_run, name):
    body, said = dry_run(name)
    [result] = values(body, "functionResponse")
    assert ("$ref" in json.dumps(result), values(result, "$ref"), "$ref" in said) == (True, [], True)


@pytest.mark.parametrize("name", ["nine-character-ids-a", "nine-character-ids-b"])
def test_a_mistral_model_gets_ids_of_nine_characters(dry_run, name):
    body, _ = dry_run(name)
    ids = values(body["messages"], "id")
    assert ids == values(body, "tool_call_id") != []
    assert all(re.fullmatch("[A-Za-z0-9]{9}", each) for each in ids)


def test_empty_ids_are_paired_in_order(dry_run):
    body, said = dry_run("empty-ids-a")
    ids = values(body["messages"], "id")
    assert (ids, len(set(ids)), "not ready" in said) == (values(body, "tool_use_id"), 2, False)


@pytest.mark.parametrize(
    ("name", "line"),
    [("forced-thinking-a", "warning: deepseek-v4-flash thinks"), ("forced-thinking-b", "not ready to send: DeepSeek")],
)
def test_a_forced_choice_while_deepseek_thinks_is_named(dry_run, name, line):
    assert line in dry_run(name)[1]


def test_unsigned_calls_get_the_stand_in_signature(dry_run):
    body, said = dry_run("unsigned-calls-a")
    turns = [content["parts"] for content in body["contents"] if values(content, "functionCall")]
    assert turns
    assert all("thoughtSignature" in parts[0] for parts in turns)
    assert "signature" in said
