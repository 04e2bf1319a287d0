import json
from contextlib import aclosing

import pytest
from pydantic import BaseModel

from raindrop_strands import create_raindrop_strands
from support.core import run_python
from support.framework_contract import ANSWER, QUESTION, FrameworkContract, Spans, lookup
from support.provider import Call

strands = pytest.importorskip("strands")


def model(url, wire="openai"):
    if wire == "bedrock":
        return strands.models.BedrockModel(model_id="amazon.nova-pro-v1:0", endpoint_url=url, region_name="us-east-1")
    from strands.models.openai import OpenAIModel

    return OpenAIModel(client_args={"base_url": url + "/v1", "max_retries": 0}, model_id="gpt-4o")


class TestStrands(FrameworkContract):
    create = staticmethod(create_raindrop_strands)
    wires = ("openai", "bedrock")
    modes = ("run", "arun", "astream")

    @pytest.fixture(autouse=True)
    def nothing_of_ours_is_logged(self, caplog):
        """Strands fails to detach its own OpenTelemetry context when another task closes its stream."""
        yield
        assert [record for record in caplog.get_records("call") if record.name.startswith("raindrop")] == []

    def agent(self, provider, functions, wire):
        return strands.Agent(
            model=model(provider.url, wire), tools=list(map(strands.tool, functions)), callback_handler=None
        )

    def attach(self, rd, agent, tools=None):
        if tools is not None:
            return rd.wrap(agent, tools=tools)
        rd.handler.register_hooks(agent)
        return agent

    def run(self, agent, prompt):
        return str(agent(prompt))

    async def arun(self, agent, prompt):
        return str(await agent.invoke_async(prompt))

    async def astream(self, agent, prompt):
        async with aclosing(agent.stream_async(prompt)) as events:
            async for event in events:
                if "data" in event:
                    yield event["data"]

    def tool_object(self, function):
        return strands.tool(function)

    def test_forced_structured_output_records_the_one_tool_sent(self, provider, collector):
        class Out(BaseModel):
            wind: str

        provider.script("No tool this time", Call("Out", {"wind": "south"}))
        self.attached(provider, collector)(QUESTION, structured_output_model=Out)
        spans = Spans(collector)
        spans.assert_equal_to_the_wire(provider)
        assert spans.lists == [["lookup", "refund", "Out"], ["Out"]]

    def test_a_run_that_is_cancelled_before_its_request_has_no_model_span(self, provider, collector):
        agent = self.attached(provider, collector)
        agent.hooks.add_callback(strands.hooks.BeforeModelCallEvent, lambda event: agent.cancel())
        assert agent(QUESTION).stop_reason == "cancelled"
        (spans := Spans(collector)).assert_one_run()
        assert spans.models == provider.requests == []

    def test_the_handler_works_as_a_hook_provider(self, provider, collector):
        rd = self.create(endpoint=collector.url)
        strands.Agent(model=model(provider.url), hooks=[rd.handler], callback_handler=None)(QUESTION)
        Spans(collector).assert_one_run()


def test_a_custom_model_is_recorded_from_the_frameworks_list(raindrop_calls):
    class Scripted(strands.models.Model):
        update_config = structured_output = None

        def get_config(self):
            return {"model_id": "scripted"}

        async def stream(self, *args, **kwargs):
            yield {"messageStart": {"role": "assistant"}}
            yield {"contentBlockDelta": {"delta": {"text": ANSWER}}}
            yield {"contentBlockStop": {}}
            yield {"messageStop": {"stopReason": "end_turn"}}

    strands.Agent(model=Scripted(), tools=[strands.tool(lookup)], callback_handler=None)(QUESTION)
    (call,) = raindrop_calls
    assert (call.model, call.tool_names, call.source) == ("scripted", ["lookup"], None)
    assert call.tools[0].input_schema["required"] == ["city"]
    assert ANSWER in call.attributes["gen_ai.output.messages"]


def test_beside_its_own_tracing_a_request_has_one_model_span(provider):
    source = """
        import json, sys
        from opentelemetry import trace
        from support.core import listed, tracer_provider
        shared, exporter = tracer_provider()
        trace.set_tracer_provider(shared)

        import raindrop, strands
        from strands.models.openai import OpenAIModel
        from support.framework_contract import lookup
        raindrop.init()
        model = OpenAIModel(client_args={"base_url": sys.argv[1]}, model_id="m")
        strands.Agent(model=model, tools=[strands.tool(lookup)], callback_handler=None)("Hi")
        spans = exporter.get_finished_spans()
        assert len({span.context.trace_id for span in spans}) == 1
        models = [span for span in spans if span.attributes.get("gen_ai.operation.name") == "chat"]
        print(json.dumps([[listed(span), span.attributes["gen_ai.usage.input_tokens"]] for span in models]))
    """
    provider.script(Call("lookup", {"city": "Oslo"}))
    assert json.loads(run_python(source, provider.url).stdout) == [[["lookup"], 11]] * 2
