"""CrewAI pins an old openai, so this file runs in an environment of its own: see `.ci/run`."""

import asyncio
import runpy
import subprocess
import sys

import pytest
from crewai import LLM, Agent, BaseLLM, Crew, Task
from crewai.tools import tool

from raindrop_crewai import create_raindrop_crewai, setup_crewai
from support.data import ROOT
from support.framework_contract import ANSWER, CITY, QUESTION, FrameworkContract, Spans, lookup, refund, spec


def model(provider, wire="openai"):
    if wire == "openai":
        return LLM(model="openai/gpt-4o", base_url=provider.url + "/v1", max_retries=0)
    return LLM(model="anthropic/claude-sonnet-4-5", base_url=provider.url, max_retries=0, max_tokens=99)


def clerk(llm, functions, role="clerk", **options):
    return Agent(
        role=role, goal="Help", backstory="New", llm=llm, tools=list(map(tool, functions)), max_retry_limit=0, **options
    )


def crew_of(*agents):
    return Crew(
        agents=list(agents),
        tasks=[Task(description="{ask}", expected_output="Text", agent=agent) for agent in agents],
        cache=False,
    )


class TestCrewAI(FrameworkContract):
    create = staticmethod(create_raindrop_crewai)
    modes = ("run", "arun", "stream")

    def agent(self, provider, functions, wire):
        return crew_of(clerk(model(provider, wire), functions))

    def run(self, crew, prompt):
        return crew.kickoff({"ask": prompt}).raw

    async def arun(self, crew, prompt):
        return (await crew.akickoff({"ask": prompt})).raw

    def stream(self, crew, prompt):
        crew.stream = True
        for chunk in crew.kickoff({"ask": prompt}):
            if chunk.content and chunk.chunk_type.value == "text":
                yield chunk.content

    def tool_object(self, function):
        return tool(function)

    def test_an_agent_lacks_its_colleagues_tool(self, provider, collector):
        provider.default = ANSWER
        agents = clerk(model(provider), [lookup]), clerk(model(provider), [refund], "cashier", allow_delegation=True)
        setup_crewai(endpoint=collector.url)
        self.run(crew_of(*agents, clerk(model(provider), [], "intern")), QUESTION)
        spans = Spans(collector)
        spans.assert_equal_to_the_wire(provider)
        assert spans.lists == [["lookup"], ["refund", "delegate_work_to_coworker", "ask_question_to_coworker"], []]
        assert spans.models[0].tools[0]["inputSchema"]["properties"]["city"]["type"] == "string"

    @pytest.mark.parametrize("hiding", ["nothing", "capture_tools", "override", "agent"])
    def test_the_planner_does_not_show_a_withheld_list(self, provider, collector, hiding):
        provider.script('{"list_of_plans_per_task": [{"task_number": 1, "task": "t", "plan": "Answer"}]}')
        provider.default, crew = ANSWER, crew_of(clerk(model(provider), [lookup]))
        crew.planning, crew.planning_llm = True, model(provider)
        tools = [] if hiding == "override" else None
        rd = setup_crewai(endpoint=collector.url, capture_tools=hiding != "capture_tools", tools=tools)
        if hiding == "agent":
            rd.wrap(crew.agents[0], tools=[])
        self.run(crew, QUESTION)
        assert len(Spans(collector).models) == 2 and b"lookup" in provider.requests[0].body
        assert any(b"lookup" in request.body for request in collector.requests) == (hiding == "nothing")
        assert QUESTION in Spans(collector).models[1].attributes["gen_ai.input.messages"]

    async def test_copies_and_threads_stay_wrapped(self, provider, collector):
        crew = self.attached(provider, collector)
        await crew.kickoff_for_each_async([{"ask": QUESTION}] * 2)
        spans = Spans(collector)
        assert (len(spans.roots), spans.lists) == (2, [["lookup", "refund"]] * 4)

    @pytest.mark.parametrize("start", ["kickoff", "akickoff", "kickoff_for_each"])
    def test_a_wrapped_agent_keeps_its_override_in_a_crew(self, provider, collector, start):
        provider.default, rd = ANSWER, setup_crewai(endpoint=collector.url)
        wrapped = rd.wrap(clerk(model(provider), [lookup]), tools=[spec("stated")])
        crew, inputs = crew_of(wrapped, clerk(model(provider), [refund], "cashier")), {"ask": QUESTION}
        work = getattr(crew, start)([inputs] if start == "kickoff_for_each" else inputs)
        if start == "akickoff":
            asyncio.run(work)
        (spans := Spans(collector)).assert_one_run()
        assert spans.lists == [["stated"], ["refund"]]

    def test_a_forced_answer_does_not_hide_the_tools_in_its_prompt_behind_none(self, provider, raindrop_calls):
        llm = model(provider)
        object.__setattr__(llm, "supports_function_calling", lambda: False)
        provider.script(f'Thought: Look\nAction: lookup\nAction Input: {{"city": "{CITY}"}}', f"Final Answer: {ANSWER}")
        self.run(crew_of(clerk(llm, [lookup], max_iter=1)), QUESTION)
        assert b"barometer" in provider.last.body
        assert [call.tool_names for call in raindrop_calls] == [["lookup"], None]
        assert raindrop_calls[1].attributes["raindrop.tools.unknown"] == "crewai.prompt"

    def test_a_lone_agent(self, provider, collector):
        self.create(endpoint=collector.url).wrap(clerk(model(provider), [lookup])).kickoff(QUESTION)
        spans = Spans(collector)
        spans.assert_one_run()
        spans.assert_equal_to_the_wire(provider)


@pytest.mark.parametrize(("native", "source"), [(True, None), (False, "crewai.prompt")])
def test_a_custom_model_is_recorded_from_the_frameworks_list(raindrop_calls, native, source):
    answers = [] if native else [f'Thought: Look\nAction: lookup\nAction Input: {{"city": "{CITY}"}}']
    answers.append(f"Final Answer: {ANSWER}")
    count = len(answers)

    class Scripted(BaseLLM):
        def call(self, messages, tools=None, **kwargs):
            return answers.pop(0)

        def supports_function_calling(self):
            return native

    crew_of(clerk(Scripted(model="scripted"), [lookup])).kickoff({"ask": QUESTION})
    assert [(call.model, call.tool_names, call.source) for call in raindrop_calls] == [
        ("scripted", ["lookup"], source)
    ] * count
    assert [span.name for span in raindrop_calls.spans].count("lookup.tool") == count - 1


def test_a_task_that_runs_with_no_crew_records_the_tools_in_its_prompt(raindrop_calls):
    class Prompted(BaseLLM):
        def call(self, messages, **kwargs):
            return f"Final Answer: {ANSWER}"

        def supports_function_calling(self):
            return False

    agent = clerk(Prompted(model="scripted"), [lookup])
    Task(description=QUESTION, expected_output="An answer", agent=agent).execute_sync()
    assert [(call.tool_names, call.source) for call in raindrop_calls] == [(["lookup"], "crewai.prompt")]


def test_the_example_prints_its_tools(monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "examples")
    runpy.run_path(str(ROOT / "examples" / "crewai_crew.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert printed.count('"name":"lookup_order"') == 2 and "lookup_order.tool" in printed


def test_raindrop_run_records_a_crew(tmp_path):
    def raindrop(*arguments):
        command = [sys.executable, "-m", "raindrop_playground", *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    raindrop("run", str(ROOT / "examples" / "crewai_crew.py"))
    assert raindrop("why", "lookup_order").startswith("lookup_order in 2 calls")
