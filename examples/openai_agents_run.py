"""Capture an Agents SDK run with raindrop-openai-agents, and print its spans. A scripted provider plays the model."""

import sys

import scripted_provider
from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_trace_processors
from openai import AsyncOpenAI
from opentelemetry.sdk.trace.export import ConsoleSpanExporter

from raindrop_openai_agents import create_raindrop_openai_agents


def lookup_order(order_id: int) -> str:
    """Find an order."""
    return f"Order {order_id} is on its way."


def describe(span):
    return "\n  ".join([span.name, *span.attributes.get("ai.prompt.tools", ())]) + "\n"


rd = create_raindrop_openai_agents(user_id="u7", exporter=ConsoleSpanExporter(out=sys.stdout, formatter=describe))

with scripted_provider.serve() as url:
    set_trace_processors([rd.processor])  # optional: it stops the SDK's own upload of traces to OpenAI
    model = OpenAIChatCompletionsModel("gpt-4o", AsyncOpenAI(base_url=url + "/v1", api_key="scripted"))
    desk = Agent(name="desk", model=model, tools=[function_tool(lookup_order)])
    answer = Runner.run_sync(desk, "Any news of order 1042?").final_output

rd.flush()
print(answer)
