"""Capture a crew with raindrop-crewai, and print its spans. A scripted provider plays the model."""

import os
import sys

import scripted_provider
from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool
from opentelemetry.sdk.trace.export import ConsoleSpanExporter

from raindrop_crewai import create_raindrop_crewai


@tool
def lookup_order(order_id: int) -> str:
    """Find an order."""
    return f"Order {order_id} is on its way."


def describe(span):
    return "\n  ".join([span.name, *span.attributes.get("ai.prompt.tools", ())]) + "\n"


os.environ.setdefault("CREWAI_DISABLE_TELEMETRY", "true")
rd = create_raindrop_crewai(user_id="u7", exporter=ConsoleSpanExporter(out=sys.stdout, formatter=describe))

with scripted_provider.serve() as url:
    model = LLM(model="openai/gpt-4o", base_url=url + "/v1", api_key="scripted")
    clerk = Agent(role="clerk", goal="Help customers", backstory="You run a tea shop.", llm=model, tools=[lookup_order])
    job = Task(description="Any news of order 1042?", expected_output="One sentence", agent=clerk)
    answer = rd.wrap(Crew(agents=[clerk], tasks=[job], tracing=False)).kickoff().raw

rd.flush()
print(answer)
