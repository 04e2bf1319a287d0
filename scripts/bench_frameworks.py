"""The CPU that capture adds to each model call of an agent framework, export included.

    python scripts/bench_frameworks.py [FRAMEWORK ...]      # default: those that are installed

An agent with ten tools makes two model calls and one tool call a run. The provider and the collector are in this
process, and each framework is measured in a child, where batches with and without `raindrop.init()` alternate. The
seams stay patched, and idle, in the batches without.
"""

import asyncio
import gc
import importlib.util
import json
import ssl
import statistics
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.isolation import isolate_process

PAIRS, RUNS, CALLS_A_RUN = 30, 4, 2
MODEL, QUESTION = "gpt-4o", "What is the weather?"


def langchain(url, tools, create=None):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    agent = (create or create_agent)(ChatOpenAI(model=MODEL, base_url=url), tools=tools)
    return lambda: agent.invoke({"messages": [("user", QUESTION)]})


def deepagents(url, tools):
    from deepagents import create_deep_agent

    return langchain(url, tools, create_deep_agent)


def pydantic_ai(url, tools):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    agent = Agent(OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=url)), tools=tools, name="desk")
    return lambda: agent.run_sync(QUESTION)


def openai_agents(url, tools):
    import agents
    import openai

    agents.set_trace_processors([])
    model = agents.OpenAIChatCompletionsModel(MODEL, openai.AsyncOpenAI(base_url=url))
    agent = agents.Agent(name="desk", model=model, tools=[agents.function_tool(tool) for tool in tools])
    return lambda: agents.Runner.run_sync(agent, QUESTION)


def strands(url, tools):
    from strands import Agent, tool
    from strands.models.openai import OpenAIModel

    model = OpenAIModel(client_args={"base_url": url}, model_id=MODEL)
    agent = Agent(model=model, tools=[tool(each) for each in tools], callback_handler=None)
    return lambda: (agent.messages.clear(), agent(QUESTION))


def google_adk(url, tools):
    from google.adk.agents import LlmAgent
    from google.adk.integrations.openai import OpenAILlm
    from google.adk.runners import InMemoryRunner

    runner = InMemoryRunner(agent=LlmAgent(name="desk", model=OpenAILlm(model=MODEL, base_url=url), tools=tools))
    loop = asyncio.new_event_loop()
    return lambda: loop.run_until_complete(runner.run_debug(QUESTION, session_id=str(time.time_ns()), quiet=True))


def agno(url, tools):
    from agno.agent import Agent
    from agno.models.openai import OpenAIChat

    agent = Agent(model=OpenAIChat(id=MODEL, base_url=url), tools=tools)
    return lambda: agent.run(QUESTION)


def dspy(url, tools):
    from dspy import LM, ReAct

    agent = ReAct("question -> answer", tools=tools)
    agent.set_lm(LM(f"openai/{MODEL}", model_type="chat", api_base=url, cache=False))
    return lambda: agent(question=QUESTION)


def crewai(url, tools):
    from crewai import LLM, Agent, Crew, Task
    from crewai.tools import tool

    model = LLM(model=f"openai/{MODEL}", base_url=url)
    agent = Agent(role="desk", goal="Help", backstory="None", llm=model, tools=[tool(each) for each in tools])
    return Crew(agents=[agent], tasks=[Task(description=QUESTION, expected_output="Text", agent=agent)]).kickoff


FRAMEWORKS = {
    "langchain": langchain,
    "deepagents": deepagents,
    "pydantic_ai": pydantic_ai,
    "agents": openai_agents,
    "strands": strands,
    "google.adk": google_adk,
    "agno": agno,
    "dspy": dspy,
    "crewai": crewai,
}


def make_tool(index):
    def tool(city: str) -> str:
        """Look something up."""
        return "Sleet"

    tool.__name__ = tool.__qualname__ = f"lookup_{index}"
    return tool


def measure(name, provider_url, collector_url):
    import raindrop.testing

    # Some frameworks make a client for each call, and loading certificates would drown the difference.
    ssl.SSLContext.load_verify_locations = lambda *args, **kwargs: None
    run = FRAMEWORKS[name](provider_url + "/v1", [make_tool(index) for index in range(10)])

    def batch(traced):
        raindrop.init(endpoint=collector_url) if traced else raindrop.testing.reset()
        run()  # set-up is not the cost of a call
        raindrop.flush()
        start = time.process_time()
        for _ in range(RUNS):
            run()
        raindrop.flush()
        return (time.process_time() - start) / RUNS / CALLS_A_RUN * 1e6

    batch(True)
    gc.collect()
    gc.freeze()
    print(json.dumps([(batch(False), batch(True)) for _ in range(PAIRS)]))


def main(names):
    from support.collector import Collector
    from support.provider import Call, Provider, Reply

    def answer(request):
        if b"Oslo" not in request.body:
            return Reply(calls=[Call("lookup_0", {"city": "Oslo"})])
        return Reply(calls=[Call("submit", {"answer": "Sleet"})]) if "submit" in request.tool_names else Reply("Sleet")

    print("| Framework | Untraced, µs | Added, µs | Quartiles | Added |\n|---|--:|--:|--:|--:|")
    for name in names or filter(importlib.util.find_spec, FRAMEWORKS):
        with Provider(answer) as provider, Collector() as collector:
            child = [sys.executable, __file__, "--measure", name, provider.url, collector.url]
            pairs = json.loads(subprocess.check_output(child).splitlines()[-1])
            calls = (RUNS + 1) * CALLS_A_RUN
            assert (len(provider.requests), len(collector.model_spans)) == (
                (2 * PAIRS + 1) * calls,
                (PAIRS + 1) * calls,
            )
        plain = statistics.median(without for without, _ in pairs)
        low, added, high = statistics.quantiles([traced - without for without, traced in pairs])
        print(f"| {name} | {plain:,.0f} | {added:,.0f} | {low:,.0f} to {high:,.0f} | {added / plain:.0%} |", flush=True)


if __name__ == "__main__":
    isolate_process()
    measure(*sys.argv[2:]) if sys.argv[1:2] == ["--measure"] else main(sys.argv[1:])
