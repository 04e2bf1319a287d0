import copy
import json

import pytest

import raindrop
from raindrop_dspy import create_raindrop_dspy
from support.framework_contract import ANSWER, QUESTION, FrameworkContract, Spans, lookup, spec
from support.provider import Call, Error, Reply

dspy = pytest.importorskip("dspy")

MODELS = {"openai": "openai/gpt-4o", "anthropic": "anthropic/claude-sonnet-4-5"}
PREDICTED = f"<answer>{ANSWER}</answer>"


def on(module, provider, wire="openai", **options):
    options = {"cache": False, "num_retries": 0, **options}
    module.set_lm(dspy.LM(MODELS[wire], api_base=provider.url + "/v1", api_key="k", **options))
    return module


class TestDSPy(FrameworkContract):
    create = staticmethod(create_raindrop_dspy)
    modes = ("run", "arun")
    test_an_abandoned_stream_ends_every_span = test_a_call_between_the_pieces_of_a_stream_is_not_the_agents = None

    def agent(self, provider, functions, wire):
        return on(dspy.ReAct("question -> answer", tools=functions), provider, wire)

    def run(self, agent, prompt):
        return agent(question=prompt).answer

    async def arun(self, agent, prompt):
        return (await agent.acall(question=prompt)).answer

    def tool_object(self, function):
        return dspy.Tool(function)

    def final_answer(self, request):
        return Reply(calls=[Call("submit", {"answer": ANSWER})])

    async def test_a_streamed_run(self, provider, collector):
        streamed = dspy.streamify(self.attached(provider, collector))
        assert [item async for item in streamed(question=QUESTION)][-1].answer == ANSWER
        spans = Spans(collector)
        spans.assert_one_run()
        spans.assert_equal_to_the_wire(provider)
        assert [span.attributes["gen_ai.request.stream"] for span in spans.models] == [True, True]

    def test_tools_in_the_prompt_are_recorded_with_their_source(self, provider, raindrop_calls):
        calls = json.dumps({"tool_calls": [{"name": "submit", "args": {"answer": ANSWER}}]})
        provider.default = f"[[ ## next_thought ## ]]\nDone\n\n[[ ## tool_calls ## ]]\n{calls}\n\n[[ ## completed ## ]]"
        with dspy.context(adapter=dspy.ChatAdapter(use_native_function_calling=False)):
            assert self.run(self.build(provider, lookup), QUESTION) == ANSWER
        (call,) = raindrop_calls
        assert (provider.last.tools, call.tool_names, call.source) == ([], ["lookup", "submit"], "dspy.prompt")

    @pytest.mark.filterwarnings("ignore:dspy.TwoStepAdapter")
    async def test_an_adapter_with_a_call_of_its_own(self, provider, raindrop_calls):
        class Asking(dspy.Signature):
            tools: list[dspy.Tool] = dspy.InputField()
            answer: str = dspy.OutputField()

        provider.default = f"[[ ## answer ## ]]\n{ANSWER}\n\n[[ ## completed ## ]]"
        module = on(dspy.Predict(Asking), provider)
        with dspy.context(adapter=dspy.TwoStepAdapter(module.lm)):
            assert (await module.acall(tools=[dspy.Tool(lookup)])).answer == ANSWER
        assert [(call.tool_names, call.source) for call in raindrop_calls] == [(["lookup"], "dspy.prompt"), ([], None)]

    @pytest.mark.parametrize(("options", "stated"), [({"capture_tools": False}, None), ({}, [])])
    def test_tools_in_the_prompt_are_withheld_with_it(self, provider, raindrop_calls, options, stated):
        calls = json.dumps({"tool_calls": [{"name": "submit", "args": {"answer": ANSWER}}]})
        provider.default = f"[[ ## next_thought ## ]]\nDone\n\n[[ ## tool_calls ## ]]\n{calls}\n\n[[ ## completed ## ]]"
        agent = self.create(**options).wrap(self.build(provider, lookup), tools=stated)
        with dspy.context(adapter=dspy.ChatAdapter(use_native_function_calling=False)):
            self.run(agent, QUESTION)
        assert b"lookup" in provider.last.body and "lookup" not in repr(raindrop_calls.spans)
        assert ANSWER in raindrop_calls[0].attributes["gen_ai.output.messages"]

    def test_a_seamed_method_can_be_copied(self, provider, raindrop_calls):
        assert copy.deepcopy(dspy.Tool(lookup).acall).__self__.name == "lookup"


def test_a_module_without_tools_had_none_and_retries_are_one_call(provider, raindrop_calls):
    provider.script(Error(503, headers={"retry-after": "0"}), PREDICTED)
    assert on(dspy.Predict("question -> answer"), provider, num_retries=1)(question=QUESTION).answer == ANSWER
    (call,) = raindrop_calls
    assert (len(provider.requests), call.tool_names, call.attributes["raindrop.call.outcome"]) == (2, [], "complete")


def test_a_cache_hit_is_marked_and_counts_no_tokens(provider, raindrop_calls):
    provider.default = Reply(calls=[Call("submit", {"answer": ANSWER})])
    agent = on(dspy.ReAct("question -> answer", tools=[lookup]), provider, cache=True)
    for _ in range(2):
        agent(question=provider.url)
    sent, cached = raindrop_calls
    assert (len(provider.requests), cached.tool_names, cached.called) == (1, sent.tool_names, ["submit"])
    assert cached.attributes["raindrop.call.cache_hit"] and "gen_ai.usage.input_tokens" not in cached.attributes


def test_a_dummy_model_is_recorded(raindrop_calls):
    with dspy.context(lm=dspy.utils.DummyLM([{"answer": ANSWER}])):
        dspy.Predict("question -> answer")(question=QUESTION)
    (call,) = raindrop_calls
    assert call.tool_names == [] and QUESTION in call.attributes["gen_ai.input.messages"]


def test_scopes_reach_the_threads_of_a_batch(provider, raindrop_calls):
    provider.default = PREDICTED
    examples = [dspy.Example(question=f"q{number}").with_inputs("question") for number in range(3)]
    with raindrop.begin("u7", "batch", tools=[spec("shown")]):
        on(dspy.Predict("question -> answer"), provider).batch(examples, num_threads=2, disable_progress_bar=True)
    assert [call.tool_names for call in raindrop_calls] == [["shown"]] * 3
    assert len({span.trace_id for span in raindrop_calls.spans}) == 1


@pytest.mark.parametrize("capture_tools", [True, False])
def test_an_rlm_has_its_tools_in_the_prompt(provider, collector, capture_tools):
    class Interpreter:
        """In place of the sandbox. It runs nothing, so the RLM goes on to extract an answer."""

        def __init__(self):
            self.tools = {}

        def execute(self, code, variables=None):
            return ""

        start = shutdown = lambda self: None

    provider.script("[[ ## plan ## ]]\nLook\n\n[[ ## code ## ]]\npass", f"[[ ## answer ## ]]\n{ANSWER}")
    rlm = on(dspy.RLM("question -> answer", tools=[lookup], max_iters=1, interpreter_factory=Interpreter), provider)
    with dspy.context(adapter=dspy.ChatAdapter()):
        create_raindrop_dspy(endpoint=collector.url, capture_tools=capture_tools).wrap(rlm)(question=QUESTION)
    assert [b"barometer" in request.body for request in provider.requests] == [True, False]
    assert Spans(collector).lists == ([["lookup"], []] if capture_tools else [None, None])
    assert any(b"barometer" in request.body for request in collector.requests) == capture_tools
