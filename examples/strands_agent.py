"""Capture a Strands agent with raindrop-strands, and print its spans. A scripted provider plays the model."""

import sys

import scripted_provider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter
from strands import Agent, tool
from strands.models.openai import OpenAIModel

from raindrop_strands import create_raindrop_strands


@tool
def lookup_order(order_id: int) -> str:
    """Find an order."""
    return f"Order {order_id} is on its way."


def describe(span):
    return "\n  ".join([span.name, *span.attributes.get("ai.prompt.tools", ())]) + "\n"


rd = create_raindrop_strands(user_id="u7", exporter=ConsoleSpanExporter(out=sys.stdout, formatter=describe))

with scripted_provider.serve() as url:
    model = OpenAIModel(client_args={"base_url": url + "/v1", "api_key": "scripted"}, model_id="gpt-4o")
    desk = Agent(model=model, tools=[lookup_order], callback_handler=None)
    rd.handler.register_hooks(desk)
    answer = str(desk("Any news of order 1042?")).strip()

rd.flush()
print(answer)
