"""The contract's verbs for a LangGraph agent, which LangChain and Deep Agents share."""

from contextlib import aclosing, closing

import pytest

from support.framework_contract import FrameworkContract, spec


def chat_model(provider, wire="openai", **options):
    if wire == "anthropic":
        kind = pytest.importorskip("langchain_anthropic").ChatAnthropic
        return kind(model="claude-sonnet-4-6", base_url=provider.url, max_retries=0, **options)
    openai = pytest.importorskip("openai")
    # Clients of its own: langchain-openai's shared ones outlive the event loop of a test.
    clients = {"http_async_client": openai.DefaultAsyncHttpxClient(verify=False), "max_retries": 0}
    kind = pytest.importorskip("langchain_openai").ChatOpenAI
    return kind(
        model="gpt-4o", base_url=provider.url + "/v1", use_responses_api=wire == "responses", **clients, **options
    )


def stating(rd, name="stated"):
    return {"callbacks": [rd.handler], "metadata": {"raindrop_tools": [spec(name)]}}


def asking(prompt):
    return {"messages": [{"role": "user", "content": prompt}]}


class GraphContract(FrameworkContract):
    def attach(self, rd, agent, tools=None):
        return agent.with_config(callbacks=[rd.handler], metadata={} if tools is None else {"raindrop_tools": tools})

    def run(self, agent, prompt):
        return agent.invoke(asking(prompt))["messages"][-1].text

    async def arun(self, agent, prompt):
        return (await agent.ainvoke(asking(prompt)))["messages"][-1].text

    def stream(self, agent, prompt):
        with closing(agent.stream(asking(prompt), stream_mode="messages")) as chunks:
            yield from (chunk.text for chunk, _ in chunks if chunk.type != "tool" and chunk.text)

    async def astream(self, agent, prompt):
        async with aclosing(agent.astream(asking(prompt), stream_mode="messages")) as chunks:
            async for chunk, _ in chunks:
                if chunk.type != "tool" and chunk.text:
                    yield chunk.text

    def tool_object(self, function):
        return pytest.importorskip("langchain_core.tools").tool(function)
