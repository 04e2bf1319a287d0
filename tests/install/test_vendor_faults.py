"""The vendor's faults, in the exact forms that the seams' and the frameworks' own tests do not take."""

import asyncio
import json
import logging

import pytest

import raindrop
from support import bedrock
from support.core import listed, run_python, tracer_provider
from support.oracle import recorded_tools

USER, EVENT = (f"traceloop.association.properties.{name}" for name in ("user_id", "event_id"))


def refund(order: int) -> str:
    """Refund an order."""
    return "done"


def test_bedrock_by_default_gives_a_span_that_joins_its_event_and_the_sdks_own_body(provider, collector):
    from botocore.response import StreamingBody

    from raindrop_bedrock import create_raindrop_bedrock

    rd = create_raindrop_bedrock(api_key="key", endpoint=collector.url, user_id="u7")
    request = {
        "anthropic_version": "bedrock-2023-05-31",
        "messages": [{"role": "user", "content": "Hi"}],
        "tools": [{"name": "refund", "input_schema": {"type": "object"}}],
    }
    body = rd.wrap(bedrock.client(provider.url)).invoke_model(modelId="m", body=json.dumps(request))["body"]
    assert isinstance(body, StreamingBody)
    assert json.loads(b"".join(body.iter_chunks(7)))["id"] == provider.last.reply.id
    assert rd.flush()
    (span,), (event,) = collector.model_spans, collector.events
    assert (span.tool_names, span.attributes[USER], span.attributes[EVENT]) == (["refund"], "u7", event["event_id"])


def test_a_callable_in_a_typed_gemini_config_is_recorded_whole(provider, raindrop_calls):
    from google import genai

    client = genai.Client(api_key="k", http_options={"base_url": provider.url})
    client.models.generate_content(model="m", contents="Hi", config=genai.types.GenerateContentConfig(tools=[refund]))
    (tool,) = recorded_tools(raindrop_calls[0].attributes)
    assert (tool["name"], tool["description"]) == ("refund", "Refund an order.")
    assert tool["schema"]["properties"]["order"]["type"] == "integer"


def test_pydantic_ai_with_its_own_instrumentation_logs_nothing(provider, caplog):
    pydantic_ai = pytest.importorskip("pydantic_ai")
    from pydantic_ai.capabilities import Instrumentation
    from pydantic_ai.models.instrumented import InstrumentationSettings
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    from raindrop_pydantic_ai import create_raindrop_pydantic_ai

    shared, exporter = tracer_provider()
    model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=provider.url))
    own = Instrumentation(InstrumentationSettings(tracer_provider=shared))
    agent = pydantic_ai.Agent(model, tools=[refund], capabilities=[own])
    asyncio.run(create_raindrop_pydantic_ai(tracer_provider=shared).wrap(agent).run("Hi"))
    raindrop.flush()
    assert [names for names in map(listed, exporter.get_finished_spans()) if names is not None] == [["refund"]]
    assert [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING] == []


def test_a_global_provider_gets_one_span_for_an_anthropic_request(provider):
    source = """
        import json, sys
        import anthropic, raindrop
        from opentelemetry import trace
        from support.core import HELLO, listed, tracer_provider

        shared, exporter = tracer_provider()
        trace.set_tracer_provider(shared)
        create = anthropic.Anthropic(base_url=sys.argv[1]).messages.create
        for step in (raindrop.init, raindrop.flush):
            create(model="m", max_tokens=9, messages=HELLO, tools=[{"name": "f", "input_schema": {"type": "object"}}])
            step()
        print(json.dumps([listed(span) for span in exporter.get_finished_spans()]))
    """
    # The first is the SDK's own span, from before init().
    assert json.loads(run_python(source, provider.url).stdout) == [None, ["f"]]
