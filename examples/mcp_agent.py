"""An Agents SDK agent whose tools come from an MCP server. A scripted provider plays the model.

raindrop run examples/mcp_agent.py
"""

import asyncio
import sys
from pathlib import Path

import scripted_provider
from agents import Agent, OpenAIChatCompletionsModel, Runner, set_trace_processors
from agents.mcp import MCPServerStdio
from openai import AsyncOpenAI

SERVER = {"command": sys.executable, "args": [str(Path(__file__).with_name("orders_server.py"))]}
QUESTIONS = ["Where is order 1041?", "Has order 1042 left yet?", "Where has order 1043 got to?"]


async def main(url):
    model = OpenAIChatCompletionsModel("gpt-5-mini", AsyncOpenAI(base_url=url + "/v1", api_key="scripted"))
    async with MCPServerStdio(SERVER, client_session_timeout_seconds=60) as orders:
        desk = Agent(name="desk", model=model, mcp_servers=[orders])
        for question in QUESTIONS:
            print((await Runner.run(desk, question)).final_output)


set_trace_processors([])  # The SDK would otherwise upload its own traces to OpenAI.
with scripted_provider.serve() as url:
    asyncio.run(main(url))
