"""Capture a LangChain agent with raindrop-langchain, and print its spans. A scripted provider plays the model."""

import sys

import scripted_provider
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from opentelemetry.sdk.trace.export import ConsoleSpanExporter

from raindrop_langchain import create_raindrop_langchain


def lookup_order(order_id: int) -> str:
    """Find an order."""
    return f"Order {order_id} is on its way."


def describe(span):
    return "\n  ".join([span.name, *span.attributes.get("ai.prompt.tools", ())]) + "\n"


rd = create_raindrop_langchain(user_id="u7", exporter=ConsoleSpanExporter(out=sys.stdout, formatter=describe))

with scripted_provider.serve() as url:
    model = ChatOpenAI(model="gpt-4o", base_url=url + "/v1", api_key="scripted")
    agent = create_agent(model, tools=[lookup_order])
    state = agent.invoke({"messages": [("user", "Any news of order 1042?")]}, {"callbacks": [rd.handler]})
    answer = state["messages"][-1].text

rd.flush()
print(answer)
