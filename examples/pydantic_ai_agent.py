"""Capture a Pydantic AI agent with raindrop-pydantic-ai, and print its spans. A scripted provider plays the model."""

import sys

import scripted_provider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from raindrop_pydantic_ai import create_raindrop_pydantic_ai


def lookup_order(order_id: int) -> str:
    """Find an order."""
    return f"Order {order_id} is on its way."


def describe(span):
    return "\n  ".join([span.name, *span.attributes.get("ai.prompt.tools", ())]) + "\n"


rd = create_raindrop_pydantic_ai(user_id="u7", exporter=ConsoleSpanExporter(out=sys.stdout, formatter=describe))

with scripted_provider.serve() as url:
    model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(base_url=url + "/v1", api_key="scripted"))
    desk = rd.wrap(Agent(model, tools=[lookup_order]))
    answer = desk.run_sync("Any news of order 1042?").output

rd.flush()
print(answer)
