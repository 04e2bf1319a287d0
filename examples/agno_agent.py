"""Capture an Agno agent with raindrop-agno, and print its spans. A scripted provider plays the model."""

import sys

import scripted_provider
from agno.agent import Agent
from agno.models.openai import OpenAIChat
from opentelemetry.sdk.trace.export import ConsoleSpanExporter

from raindrop_agno import create_raindrop_agno


def lookup_order(order_id: int) -> str:
    """Find an order."""
    return f"Order {order_id} is on its way."


def describe(span):
    return "\n  ".join([span.name, *span.attributes.get("ai.prompt.tools", ())]) + "\n"


rd = create_raindrop_agno(user_id="u7", exporter=ConsoleSpanExporter(out=sys.stdout, formatter=describe))

with scripted_provider.serve() as url:
    model = OpenAIChat(id="gpt-4o", base_url=url + "/v1", api_key="scripted")
    desk = rd.wrap(Agent(model=model, tools=[lookup_order], telemetry=False))
    answer = desk.run("Any news of order 1042?").content

rd.flush()
print(answer)
