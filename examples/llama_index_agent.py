"""Capture a LlamaIndex agent with raindrop-llama-index, and print its spans. A scripted provider plays the model."""

import asyncio
import sys

import scripted_provider
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.llms.openai import OpenAI
from opentelemetry.sdk.trace.export import ConsoleSpanExporter

from raindrop_llama_index import create_raindrop_llama_index


def lookup_order(order_id: int) -> str:
    """Find an order."""
    return f"Order {order_id} is on its way."


def describe(span):
    return "\n  ".join([span.name, *span.attributes.get("ai.prompt.tools", ())]) + "\n"


rd = create_raindrop_llama_index(user_id="u7", exporter=ConsoleSpanExporter(out=sys.stdout, formatter=describe))


async def ask(url):
    llm = OpenAI(model="gpt-4o", api_base=url + "/v1", api_key="scripted")
    desk = rd.wrap(FunctionAgent(llm=llm, tools=[lookup_order], streaming=False))
    return await desk.run("Any news of order 1042?")


with scripted_provider.serve() as url:
    answer = asyncio.run(ask(url))

rd.flush()
print(answer)
