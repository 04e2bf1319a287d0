"""Capture a DSPy program with raindrop-dspy, and print its spans. A scripted provider plays the model."""

import sys

import dspy
import scripted_provider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter

from raindrop_dspy import create_raindrop_dspy


def lookup_order(order_id: int) -> str:
    """Find an order."""
    return f"Order {order_id} is on its way."


def describe(span):
    return "\n  ".join([span.name, *span.attributes.get("ai.prompt.tools", ())]) + "\n"


rd = create_raindrop_dspy(user_id="u7", exporter=ConsoleSpanExporter(out=sys.stdout, formatter=describe))

with scripted_provider.serve() as url:
    desk = rd.wrap(dspy.ReAct("question -> answer", tools=[lookup_order]))
    desk.set_lm(dspy.LM("openai/gpt-4o", model_type="chat", api_base=url + "/v1", api_key="scripted", cache=False))
    answer = desk(question="Any news of order 1042?").answer

rd.flush()
print(answer)
