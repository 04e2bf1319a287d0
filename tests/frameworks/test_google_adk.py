import json
from contextlib import aclosing, closing

import pytest

from raindrop_google_adk import create_raindrop_google_adk, get_active_interaction, setup_google_adk
from support.core import run_python
from support.framework_contract import ANSWER, QUESTION, FrameworkContract, Spans, lookup, lookup_that
from support.provider import Call

pytest.importorskip("google.adk")

from google.adk.agents import LlmAgent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.models import BaseLlm, Gemini, LlmResponse
from google.adk.runners import InMemoryRunner
from google.adk.tools import FunctionTool
from google.genai import types


def runner_of(model, functions, **options):
    runner = InMemoryRunner(agent=LlmAgent(name="desk", model=model, tools=functions, **options), app_name="shop")
    runner.auto_create_session = True
    return runner


def turn(prompt, stream=False):
    message = types.Content(role="user", parts=[types.Part(text=prompt)])
    config = RunConfig(streaming_mode=StreamingMode.SSE if stream else StreamingMode.NONE)
    return {"user_id": "u7", "session_id": "s1", "new_message": message, "run_config": config}


def text(event):
    return "".join(part.text or "" for part in event.content.parts) if event.content else ""


@pytest.fixture(autouse=True)
def dummy_key(monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", "test")


class TestGoogleADK(FrameworkContract):
    create = staticmethod(create_raindrop_google_adk)
    wires = ("gemini", "litellm")
    modes = ("run", "arun", "astream")

    def agent(self, provider, functions, wire):
        if wire == "gemini":
            return runner_of(Gemini(model="gemini-2.5-flash", base_url=provider.url), functions)
        from google.adk.models.lite_llm import LiteLlm

        return runner_of(LiteLlm("anthropic/claude-sonnet-4-5", api_base=provider.url), functions)

    def run(self, runner, prompt):
        with closing(runner.run(**turn(prompt))) as events:
            return "".join(map(text, events))

    async def arun(self, runner, prompt):
        return "".join([text(event) async for event in runner.run_async(**turn(prompt))])

    async def astream(self, runner, prompt):
        async with aclosing(runner.run_async(**turn(prompt, stream=True))) as events:
            async for event in events:
                if event.partial and text(event):
                    yield text(event)

    def tool_object(self, function):
        return FunctionTool(function)

    def test_tools_that_a_callback_clears_are_not_recorded(self, provider, raindrop_calls):
        def clear(callback_context, llm_request):
            llm_request.config.tools = None

        model = Gemini(model="gemini-2.5-flash", base_url=provider.url)
        self.run(runner_of(model, [lookup], before_model_callback=clear), QUESTION)
        assert [call.tool_names for call in raindrop_calls] == [provider.last.tool_names] == [[]]

    def test_a_call_after_a_handover_is_the_other_agents(self, provider, raindrop_calls):
        provider.script(Call("transfer_to_agent", {"agent_name": "billing"}), ANSWER)
        model = Gemini(model="gemini-2.5-flash", base_url=provider.url)
        self.run(runner_of(model, [], sub_agents=[LlmAgent(name="billing", tools=[lookup])]), QUESTION)
        assert [(call.agent, "lookup" in call.tool_names) for call in raindrop_calls] == [
            ("desk", False),
            ("billing", True),
        ]

    def test_setup_captures_every_runner_and_a_tool_can_add_to_the_event(self, provider, collector):
        def annotate():
            get_active_interaction().set_property("plan", "pro")
            get_active_interaction().set_output("Stated")

        setup_google_adk(api_key="key", endpoint=collector.url, user_id="overruled")
        self.run(self.build(provider, lookup_that(annotate)), QUESTION)
        Spans(collector).assert_equal_to_the_wire(provider)
        (event,) = collector.events
        assert (event["user_id"], event["ai_data"]["convo_id"], event["ai_data"]["output"]) == ("u7", "s1", "Stated")
        assert (event["properties"]["plan"], event["properties"]["google_adk.session_id"]) == ("pro", "s1")
        assert get_active_interaction() is None


async def test_a_custom_model_is_recorded_from_the_frameworks_list(raindrop_calls):
    class Scripted(BaseLlm):
        async def generate_content_async(self, llm_request, stream=False):
            yield LlmResponse(content=types.Content(role="model", parts=[types.Part(text=ANSWER)]))

    assert [event async for event in runner_of(Scripted(model="scripted"), [lookup]).run_async(**turn(QUESTION))]
    (call,) = raindrop_calls
    assert (call.model, call.tool_names, call.source) == ("scripted", ["lookup"], None)
    assert call.tools[0].input_schema["required"] == ["city"]
    assert ANSWER in call.attributes["gen_ai.output.messages"]


def test_beside_its_own_tracing_we_add_the_list_and_no_usage(provider):
    source = """
        import json, sys
        from opentelemetry import trace
        from support.core import listed, tracer_provider
        shared, exporter = tracer_provider()
        trace.set_tracer_provider(shared)

        import raindrop
        from google.adk.models import Gemini
        from frameworks.test_google_adk import lookup, runner_of, turn

        def spans():
            exporter.clear()
            list(runner_of(Gemini(model="gemini-2.5-flash", base_url=sys.argv[1]), [lookup]).run(**turn("Hi")))
            return exporter.get_finished_spans()

        def tokens(spans):
            return sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in spans)

        alone = spans()
        raindrop.init()
        beside = spans()
        lists = [names for names in map(listed, beside) if names is not None]
        print(json.dumps([tokens(beside) - tokens(alone), lists]))
    """
    provider.script(*[Call("lookup", {"city": "Oslo"}), "Done"] * 2)
    assert json.loads(run_python(source, provider.url).stdout) == [0, [["lookup"]] * 2]
