import dataclasses
import json
import os

import pytest
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import raindrop
from support.core import ask, listed, spec, tracer_provider
from support.provider import Call, Error


def conversation(client, provider):
    """TOOL marks declarations and TEXT the rest."""

    @raindrop.tool()
    def lookup(order):
        return "TEXT result"

    provider.script(Call("f", {"a": "TEXT argument"}), Error(400, "echo of TOOL and TEXT"))
    request = {
        "messages": [{"role": "user", "content": "TEXT prompt"}],
        "tools": [spec("f", "TOOL", a={"enum": ["TOOL"]})],
        "stop": ["TEXT stop"],
    }
    with pytest.raises(Exception, match="echo"), raindrop.begin("u", "turn", input="TEXT input") as turn:
        ask(client, **request)
        lookup("TEXT order")
        turn.track_tool(name="t", input="TEXT in", output="TEXT out", error="TEXT error")
        ask(client, **request)


def everything(calls):
    return repr([(span, span.tools and span.tools.documents) for span in calls.spans])


@pytest.mark.parametrize("value", ["false", "0", "no", "anything"])
def test_the_environment_closes_the_gate(client, provider, raindrop_calls, monkeypatch, value):
    monkeypatch.setenv("TRACELOOP_TRACE_CONTENT", value)
    conversation(client, provider)
    with raindrop.prompt_tools([spec("TOOL")]):
        ask(client)
    assert "TOOL" not in everything(raindrop_calls) and "TEXT" not in everything(raindrop_calls)
    assert [call.tools for call in raindrop_calls] == [None] * 3
    assert raindrop_calls[0].attributes["gen_ai.usage.input_tokens"] == 11


@pytest.mark.parametrize("value", ["", "true", "TRUE", "1", "yes", "on"])
def test_the_gate_is_read_on_each_call(client, raindrop_calls, monkeypatch, value):
    monkeypatch.setenv("TRACELOOP_TRACE_CONTENT", "false")
    ask(client, "f")
    monkeypatch.setenv("TRACELOOP_TRACE_CONTENT", value)
    ask(client, "f")
    assert [call.tool_names for call in raindrop_calls] == [None, ["f"]]


def test_the_gate_is_read_from_an_environment_that_a_program_replaced(client, raindrop_calls, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    ask(client, "f")
    os.environ["TRACELOOP_TRACE_CONTENT"] = "false"
    ask(client, "f")
    assert [call.tool_names for call in raindrop_calls] == [["f"], None]


@pytest.mark.parametrize(
    ("option", "kept"), [("capture_content", []), ("capture_tools", ["TEXT"]), ("capture_messages", ["TOOL"])]
)
def test_each_switch_withholds_its_half_from_every_destination(client, provider, raindrop_calls, option, kept):
    raindrop.init(exporter=InMemorySpanExporter(), capture_body=True, conventions=["otel"], **{option: False})
    conversation(client, provider)
    assert [mark for mark in ("TOOL", "TEXT") if mark in everything(raindrop_calls)] == kept


def test_scrub_edits_all_text_and_keeps_structure(client, provider, raindrop_calls):
    raindrop.init(scrub=lambda text: text.replace("TEXT", "x").replace("TOOL", "y"))
    conversation(client, provider)
    assert "TOOL" not in everything(raindrop_calls) and "TEXT" not in everything(raindrop_calls)
    first = raindrop_calls[0]
    assert (first.tools[0].description, first.called, first.record.body) == ("y", ["f"], None)
    assert json.loads(first.attributes["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": "x prompt"}]}
    ]


@pytest.mark.parametrize("scrub", [lambda text: 1 / 0, lambda text: None])
def test_content_that_scrub_fails_on_is_left_out(client, provider, raindrop_calls, contained_errors, scrub):
    raindrop.init(scrub=scrub)
    conversation(client, provider)
    assert "TOOL" not in everything(raindrop_calls) and "TEXT" not in everything(raindrop_calls)
    assert raindrop_calls[0].attributes["raindrop.tools.unknown"] == "scrub.failed"
    assert contained_errors
    contained_errors.clear()


def test_the_body_goes_to_the_store_alone_unless_asked_for(client, provider, raindrop_calls):
    shared, exporter = tracer_provider()
    for capture_body in (False, True):
        raindrop.init(tracer_provider=shared, capture_body=capture_body)
        ask(client, "f")
    bodies = [span.attributes.get("raindrop.request.body") for span in exporter.get_finished_spans()]
    assert bodies == [None, provider.last.body.decode()]
    assert raindrop_calls[0].record.body == provider.last.body


def test_a_postprocess_callback_protects_every_destination(client, raindrop_calls):
    def redact(span):
        span._attributes["gen_ai.input.messages"] = "[]"

    shared, exporter = tracer_provider()
    raindrop.init(tracer_provider=shared, span_postprocess_callback=redact)
    ask(client, "f", messages=[{"role": "user", "content": "TEXT"}])
    (span,) = exporter.get_finished_spans()
    assert (listed(span), span.attributes["gen_ai.input.messages"]) == (["f"], "[]")
    assert "TEXT" not in everything(raindrop_calls)


def test_nothing_leaves_when_the_postprocess_callback_fails(client, provider, raindrop_calls, contained_errors):
    raindrop.init(span_postprocess_callback=lambda span: 1 / 0)
    conversation(client, provider)
    assert "TOOL" not in everything(raindrop_calls) and "TEXT" not in everything(raindrop_calls)
    assert len(contained_errors) == len(raindrop_calls.spans) == 5
    contained_errors.clear()


def test_a_text_limit_cuts_messages_inside_valid_json_and_never_tools(client, raindrop_calls):
    raindrop.init(max_text_field_chars=5)
    ask(client, messages=[{"role": "user", "content": "x" * 99}], tools=[spec("f", "y" * 99)])
    (message,) = json.loads(raindrop_calls[0].attributes["gen_ai.input.messages"])
    assert message["parts"][0]["content"] == "xxxxx...[truncated by raindrop]"
    assert raindrop_calls[0].tools[0].description == "y" * 99


def test_a_key_in_an_errors_url_is_not_recorded(raindrop_calls):
    with pytest.raises(OSError), raindrop.task_span("fetch"):
        raise OSError("cannot reach https://me:SECRET@example.invalid/v1?alt=sse&key=SECRET")
    assert "SECRET" not in everything(raindrop_calls)
    assert "example.invalid" in raindrop_calls.spans[0].error


def test_options_that_protect_data_are_never_ignored():
    for refused in (lambda: raindrop.init(redact_pii=True), lambda: raindrop.set_redact_pii(True)):
        with pytest.raises(ValueError, match="scrub="):
            refused()
    with pytest.raises(TypeError, match="capture_contnet"):
        raindrop.init(capture_contnet=False)
    with pytest.raises(TypeError, match="True or False"):
        raindrop.init(capture_content="false")


def test_the_scrubs_of_all_set_ups_apply_to_properties_too_and_leave_ids(client, raindrop_calls):
    raindrop.init(scrub=lambda text: text.replace("ONE", "1"))
    own = raindrop.Raindrop(scrub=lambda text: text.replace("TWO", "2"))
    with own.begin("user ONE", "turn"):
        raindrop.set_span_properties({"note": "ONE TWO"})
        ask(client, messages=[{"role": "user", "content": "ONE TWO"}])
    attributes = raindrop_calls[0].attributes
    assert '"1 2"' in attributes["gen_ai.input.messages"]
    assert [attributes[f"traceloop.association.properties.{key}"] for key in ("note", "user_id")] == ["1 2", "user ONE"]


def test_credentials_among_a_functions_arguments_are_not_recorded(client, raindrop_calls):
    @dataclasses.dataclass
    class Settings:
        client: object
        openai_api_key: str = 'SECRET "quoted"'
        database: str = "postgres://app:SECRET@db/orders"
        max_token: int = 5

    class Shop:
        @raindrop.tool()
        def lookup(self, order, password, settings, headers):
            return order

    Shop().lookup('token":"kept', "SECRET", Settings(client), headers={"Authorization": "Bearer SECRET"})
    settings = {"client": "<OpenAI>", "openai_api_key": "[redacted]", "database": "postgres://app:[redacted]@db/orders"}
    assert json.loads(raindrop_calls.spans[0].attributes["traceloop.entity.input"]) == {
        "args": ['token":"kept', "[redacted]", {**settings, "max_token": 5}],
        "kwargs": {"headers": {"Authorization": "[redacted]"}},
    }
