"""Capture a Google ADK runner with raindrop-google-adk, and print its spans. A scripted provider plays the model."""

import sys

import scripted_provider
from google.adk.agents import LlmAgent
from google.adk.integrations.openai import OpenAILlm
from google.adk.runners import InMemoryRunner
from google.genai import types
from opentelemetry.sdk.trace.export import ConsoleSpanExporter

from raindrop_google_adk import create_raindrop_google_adk


def lookup_order(order_id: int) -> str:
    """Find an order."""
    return f"Order {order_id} is on its way."


def describe(span):
    return "\n  ".join([span.name, *span.attributes.get("ai.prompt.tools", ())]) + "\n"


rd = create_raindrop_google_adk(user_id="u7", exporter=ConsoleSpanExporter(out=sys.stdout, formatter=describe))

with scripted_provider.serve() as url:
    model = OpenAILlm(model="gpt-4o", base_url=url + "/v1", api_key="scripted")
    runner = rd.wrap(InMemoryRunner(agent=LlmAgent(name="desk", model=model, tools=[lookup_order]), app_name="shop"))
    runner.auto_create_session = True
    question = types.Content(role="user", parts=[types.Part(text="Any news of order 1042?")])
    *_, last = runner.run(user_id="u7", session_id="s1", new_message=question)
    answer = last.content.parts[0].text

rd.flush()
print(answer)
