import asyncio
import copy
from concurrent.futures import ThreadPoolExecutor

import pytest

pytest.importorskip("langchain")

from langchain.agents import create_agent
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import BaseCallbackHandler, CallbackManager
from langchain_core.documents import Document
from langchain_core.language_models import FakeListLLM, GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult, LLMResult
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

import raindrop
from raindrop_langchain import RaindropCallbackHandler, create_raindrop_langchain, runs
from support.collector import Collector
from support.core import ask, chat_client, tracer_provider
from support.framework_contract import ASSOCIATION, QUESTION, Spans, failed, lookup, lookup_that, refund, spec
from support.langchain_contract import GraphContract, asking, chat_model, stating
from support.provider import Call, Raw


@pytest.fixture(autouse=True)
def every_run_is_forgotten():
    yield
    left = list(runs.by_id)
    runs.by_id.clear()
    assert not left


@pytest.fixture
def rd(collector):
    return create_raindrop_langchain(api_key="key", endpoint=collector.url, user_id="u7")


def graph_of(node, **options):
    return StateGraph(MessagesState).add_node("work", node).add_edge(START, "work").compile(**options)


class TestLangChain(GraphContract):
    create = staticmethod(create_raindrop_langchain)
    wires = ("openai", "responses", "anthropic")

    def agent(self, provider, functions, wire):
        return create_agent(chat_model(provider, wire), functions)

    def test_the_trace_has_a_span_for_each_node_and_none_for_plumbing(self, provider, collector):
        self.answer(self.attached(provider, collector))
        names = [
            "LangGraph.agent",
            "model.task",
            "chat gpt-4o",
            "tools.task",
            "lookup.tool",
            "model.task",
            "chat gpt-4o",
        ]
        assert [span.name for span in Spans(collector)] == names

    def test_without_chains_a_run_is_still_one_trace(self, provider, collector):
        self.answer(self.attached(provider, collector, trace_chains=False))
        (spans := Spans(collector)).assert_one_run()
        assert [spans.above(span) for span in spans[1:]] == [["agent"]] * 3

    def test_inherited_metadata_stops_at_a_tool(self, provider, collector, rd, mode):
        summarise = lookup_that(lambda: chat_model(provider).bind_tools([refund]).invoke("Shorter"))
        self.answer(self.attach(rd, self.build(provider, summarise), [spec("stated")]), mode)
        assert Spans(collector).lists == [["stated"], ["refund"], ["stated"]]

    def test_metadata_needs_no_handler(self, provider, collector):
        raindrop.init(endpoint=collector.url)
        self.build(provider).invoke(asking(QUESTION), {"metadata": {"raindrop_tools": [refund]}})
        assert Spans(collector).lists == [["refund"]] * 2

    def test_two_handlers_each_get_the_run_once(self, provider, collector, rd):
        with Collector() as second:
            other = create_raindrop_langchain(client=raindrop.Raindrop(endpoint=second.url, auto_instrument=False))
            self.build(provider).invoke(asking(QUESTION), {"callbacks": [other.handler, rd.handler]})
            for spans in (Spans(collector), Spans(second)):
                spans.assert_one_run()
                assert len(spans) == 7

    def test_a_handler_on_an_inner_graph_applies_to_that_graph(self, provider, collector):
        raindrop.init("key", endpoint=collector.url)
        inner = self.attach(self.create(user_id="u7", tools=[spec("inner")]), self.build(provider))
        graph_of(lambda state: [inner.invoke(state), ask(chat_client(provider), "outer")][0]).invoke(asking(QUESTION))
        (spans := Spans(collector)).assert_one_run()
        assert spans.lists == [["inner"], ["inner"], ["outer"]] and len(collector.events) == 1

    @pytest.mark.filterwarnings("ignore:.*stream_events")
    def test_event_streams(self, provider, collector, rd):
        async def consume():
            return [event async for event in agent.astream_events(asking(QUESTION), version="v2")]

        agent = self.attach(rd, self.build(provider))
        assert asyncio.run(consume())
        assert agent.stream_events(asking(QUESTION), version="v3").output
        (spans := Spans(collector)).assert_equal_to_the_wire(provider)
        assert spans.whole and len(spans.roots) == len(collector.events) == 2

    def test_the_applications_spans_nest_inside_a_tool(self, provider):
        application, exporter = tracer_provider()
        query = lookup_that(lambda: application.get_tracer("app").start_span("query").end())
        self.answer(self.attach(self.create(tracer_provider=application), self.build(provider, query)), "arun")
        spans = {span.name: span for span in exporter.get_finished_spans()}
        assert spans["query"].parent.span_id == spans["lookup.tool"].context.span_id


def test_the_documented_program(provider, collector, rd):
    model = chat_model(provider).bind_tools([lookup])
    model.invoke(QUESTION, config={"callbacks": [rd.handler]})
    model.invoke(QUESTION, config={"callbacks": [rd.handler], "metadata": {"raindrop_tools": [spec("stated")]}})
    spans = Spans(collector)
    assert spans == spans.models == spans.roots and spans.lists == [["lookup"], ["stated"]]
    assert [event["event_id"] for event in collector.events] == [s.attributes[ASSOCIATION + "event_id"] for s in spans]
    assert collector.events[0]["ai_data"] == {"model": "gpt-4o", "input": QUESTION, "output": "Hello there"}


def test_a_bare_handler_obeys_init(provider, collector):
    raindrop.init("key", endpoint=collector.url, auto_instrument=False, scrub=lambda text: text.replace("wind", "*"))
    handler = copy.deepcopy(RaindropCallbackHandler("u7", "c1", event_name="chat"))
    chat_model(provider, callbacks=[handler]).invoke(QUESTION)
    assert Spans(collector).lists == [[]]
    (event,) = collector.events
    assert (event["user_id"], event["event"], event["event_id"]) == ("u7", "chat", handler.last_event_id)
    assert not any(b"wind" in request.body for request in collector.requests)


def test_an_unreadable_override_makes_the_list_unknown(provider, collector, rd):
    config = {"callbacks": [rd.handler], "metadata": {"raindrop_tools": [7]}}
    chat_model(provider).bind_tools([lookup]).invoke(QUESTION, config)
    assert Spans(collector).lists == [None]


def test_batches_give_one_span_for_each_request(provider, collector, rd):
    model, prompts = chat_model(provider), [[HumanMessage("a")], [HumanMessage("b")]]
    options = stating(rd)
    model.generate(prompts, **options)
    model.batch(prompts, options)

    async def both():
        await model.agenerate(prompts, **options)
        await model.abatch(prompts, options)

    asyncio.run(both())
    ask(chat_client(provider))
    assert Spans(collector).lists == [["stated"]] * 8


def test_a_chains_stream_does_not_hold_its_reader(provider, collector, rd):
    chain = ChatPromptTemplate([("user", "{question}")]) | chat_model(provider).bind_tools([lookup]) | StrOutputParser()
    for runnable, given in ((chain, {"question": QUESTION}), (chain.steps[1], QUESTION)):
        for _ in runnable.stream(given, {"callbacks": [rd.handler]}):
            ask(chat_client(provider), "mine")
    spans = Spans(collector)
    assert spans.lists == [["lookup"]] * 2 and QUESTION in spans[0].attributes["traceloop.entity.input"]


def test_calls_in_a_node_keep_their_parent_in_any_thread(provider, collector, rd):
    def node(state, config):
        ask(chat_client(provider), "direct")
        with raindrop.prompt_tools([spec("nearer")]):
            chat_model(provider).invoke("Hi")
        with ThreadPoolExecutor() as pool:
            pool.submit(chat_model(provider).invoke, "Hi", config).result()
            pool.submit(tool(lookup).invoke, {"city": "Oslo"}, config).result()

    asyncio.run(
        graph_of(node).ainvoke(asking("Hi"), {"callbacks": [rd.handler], "metadata": {"raindrop_tools": [refund]}})
    )
    (spans := Spans(collector)).assert_one_run()
    assert spans.lists == [["refund"], ["nearer"], ["refund"]]
    assert [spans.above(span) for span in spans[2:]] == [["task", "agent"]] * 4


def test_an_interrupt_is_no_error(collector, rd):
    @tool
    def confirm() -> str:
        """Ask a person."""
        return interrupt("Sure?")

    graph = graph_of(lambda state: {"messages": [AIMessage(confirm.invoke({}))]}, checkpointer=InMemorySaver())
    config = {"callbacks": [rd.handler], "configurable": {"thread_id": "t"}}
    assert "__interrupt__" in graph.invoke(asking("Hi"), config)
    assert graph.invoke(Command(resume="Yes"), config)["messages"][-1].text == "Yes"
    spans = Spans(collector)
    assert len(spans) == 6 and not any(map(failed, spans))


def test_a_cancelled_run_is_neither_complete_nor_failed(provider, collector, rd):
    async def cancel():
        run = asyncio.create_task(agent.ainvoke(asking("Hi"), {"callbacks": [rd.handler]}))
        while not provider.requests:
            await asyncio.sleep(0.01)
        run.cancel()
        await asyncio.wait([run])

    provider.default.delay, agent = 1, create_agent(chat_model(provider), [lookup])
    asyncio.run(cancel())
    assert [span.attributes["raindrop.call.outcome"] for span in Spans(collector)] == ["cancelled"] * 3


def test_a_cache_hit_is_marked_and_counts_no_tokens(provider, collector, rd):
    provider.script(Call("lookup", {"city": "Oslo"}))
    model = chat_model(provider, cache=InMemoryCache(), callbacks=[rd.handler]).bind_tools([lookup])
    model.invoke(QUESTION), model.invoke(QUESTION)
    sent, cached = Spans(collector)
    assert len(provider.requests) == 1 and cached.tools == sent.tools
    assert cached.attributes["raindrop.call.cache_hit"] and "gen_ai.usage.input_tokens" not in cached.attributes
    for name in ("gen_ai.input.messages", "raindrop.tools.called", "gen_ai.request.model"):
        assert cached.attributes[name] == sent.attributes[name]


def test_a_model_with_no_sdk_is_recorded_from_langchains_list(collector, rd):
    model = GenericFakeChatModel(messages=iter(["One two", "Three four", "Five"]), callbacks=[rd.handler])
    model.bind(tools=[tool(lookup)]).invoke(QUESTION)
    assert list(model.bind(tools=[spec("plain")]).stream(QUESTION))
    model.invoke(QUESTION)
    FakeListLLM(responses=["Six"], callbacks=[rd.handler]).invoke(QUESTION)
    spans = Spans(collector)
    assert spans.lists == [["lookup"], ["plain"], [], []]
    assert [span.attributes.get("ai.prompt.tools.source") for span in spans[:3]] == [
        None,
        None,
        "langchain.invocation_params",
    ]
    assert [event["ai_data"]["output"] for event in collector.events] == ["One two", "Three four", "Five", "Six"]


def test_tools_that_only_a_custom_model_understands_are_unknown(collector, rd):
    GenericFakeChatModel(messages=iter(["One"]), callbacks=[rd.handler]).bind(tools=[7]).invoke(QUESTION)
    (span,) = Spans(collector)
    assert span.tools is None and span.attributes["raindrop.tools.unknown"] == "langchain.unreadable_tools"


@pytest.mark.parametrize("shown", [True, False])
def test_retrievers(collector, shown):
    class Shelf(BaseRetriever):
        def _get_relevant_documents(self, query):
            return [Document("Tides")]

    rd = create_raindrop_langchain(api_key="key", endpoint=collector.url, trace_retrievers=shown)
    (RunnableLambda(str.upper) | Shelf()).invoke("sea", {"callbacks": [rd.handler]})
    found = [span.attributes for span in Spans(collector) if span.name == "Shelf.task"]
    assert [(each["traceloop.entity.input"], "Tides" in each["traceloop.entity.output"]) for each in found] == [
        ('"SEA"', True)
    ] * shown


def test_on_gemini_the_list_is_what_was_sent_and_not_langchains(provider, collector, rd):
    gemini = pytest.importorskip("langchain_google_genai")

    def search(query: str, limit: int = 5) -> str:
        """Search."""

    model = gemini.ChatGoogleGenerativeAI(model="gemini-2.5-flash", api_key="k", base_url=provider.url)
    model.bind_tools([search]).invoke(QUESTION, config={"callbacks": [rd.handler]})
    ((sent,), (span,)) = provider.last.tools, Spans(collector).models
    assert sent["schema"]["properties"]["limit"] == {"type": "INTEGER"}
    assert span.tools[0]["inputSchema"]["properties"] == {"limit": {"type": "integer"}, "query": {"type": "string"}}
    assert span.attributes["raindrop.request.format"] == "gemini"


@pytest.mark.parametrize("alone", [True, False])
def test_a_subclass_of_our_handler_hears_every_token(provider, collector, rd, alone):
    heard = []

    class Listening(RaindropCallbackHandler):
        def on_llm_new_token(self, token, **event):
            heard.append(token)

    callbacks = [Listening(factory=rd), *([] if alone else [rd.handler])]
    list(chat_model(provider).stream(QUESTION, {"callbacks": callbacks}))
    assert ("".join(heard), Spans(collector).lists, len(collector.events)) == ("Hello there", [[]], 1)


def test_a_model_that_streams_from_another_gives_one_span(collector, rd):
    class Relay(GenericFakeChatModel):
        def _stream(self, messages, **options):
            inner = GenericFakeChatModel(messages=iter(["One two"])).bind(tools=[spec("inner")])
            return (ChatGenerationChunk(message=chunk) for chunk in inner.stream(messages))

    config = stating(rd)
    assert "".join(chunk.text for chunk in Relay(messages=iter(())).stream(QUESTION, config)) == "One two"
    assert Spans(collector).lists == [["stated"]]


def test_two_handlers_on_a_lone_model_each_get_its_span(provider, collector, rd):
    with Collector() as second:
        other = create_raindrop_langchain(client=raindrop.Raindrop(endpoint=second.url, auto_instrument=False))
        chat_model(provider).bind_tools([lookup]).invoke(QUESTION, {"callbacks": [other.handler, rd.handler]})
        assert Spans(collector).lists == Spans(second).lists == [["lookup"]]
    assert [event["user_id"] for event in collector.events] == ["u7"]


@pytest.mark.parametrize("streamed", [False, True])
def test_a_failed_model_with_no_sdk_lets_go_of_its_caller(provider, collector, rd, streamed):
    model = GenericFakeChatModel(messages=iter([7]), callbacks=[rd.handler]).bind(tools=[spec("plain")])
    with pytest.raises(Exception, match="message"):
        list(model.stream(QUESTION)) if streamed else model.invoke(QUESTION)
    ask(chat_client(provider), "mine")
    spans = Spans(collector)
    assert spans.lists == [["plain"]] and failed(spans[0])


@pytest.mark.parametrize("asynchronous", [False, True])
def test_another_handler_hears_all_of_a_model_run(provider, collector, asynchronous):
    class Listening(BaseCallbackHandler):
        def on_llm_new_token(self, token, **event):
            heard.append(token)

        def on_llm_end(self, response, **event):
            heard.append(".")

    async def read():
        return [chunk async for chunk in model.astream(QUESTION)]

    raindrop.init(endpoint=collector.url)
    heard, model = [], chat_model(provider, callbacks=[Listening()]).bind_tools([lookup])
    assert asyncio.run(read()) if asynchronous else list(model.stream(QUESTION))
    assert ("".join(heard), Spans(collector).lists) == ("Hello there.", [["lookup"]])


def test_a_model_run_that_is_driven_by_keywords(collector):
    raindrop.init(endpoint=collector.url)
    (run,) = CallbackManager.configure().on_chat_model_start(
        serialized={}, messages=[[HumanMessage(QUESTION)]], invocation_params={"tools": [spec("plain")]}
    )
    run.on_llm_end(response=LLMResult(generations=[[ChatGeneration(message=AIMessage("Done"))]]))
    (span,) = spans = Spans(collector)
    assert spans.lists == [["plain"]] and "Done" in span.attributes["gen_ai.output.messages"]


@pytest.mark.parametrize("failing", [0, 1])
def test_a_batch_that_fails_lets_go_of_its_caller(provider, collector, rd, failing):
    provider.script(*["Fine"] * failing, Raw({"error": {"message": "no"}}, status=400))
    with pytest.raises(Exception, match="400"):
        chat_model(provider).generate([[HumanMessage("a")], [HumanMessage("b")]], **stating(rd))
    ask(chat_client(provider), "mine")
    assert Spans(collector).lists == [["stated"]] * (failing + 1)
    assert len(collector.events) == 1


def test_each_prompt_of_a_streaming_batch_keeps_the_override(provider, collector, rd):
    chat_model(provider, streaming=True).generate([[HumanMessage("a")], [HumanMessage("b")]], **stating(rd))
    assert Spans(collector).lists == [["stated"]] * 2


def test_a_batch_with_no_sdk_keeps_the_answer_beside_a_failure(collector, rd):
    class Picky(GenericFakeChatModel):
        def _generate(self, messages, *args, **options):
            return ChatResult(generations=[ChatGeneration(message=AIMessage({"a": "One"}[messages[0].text]))])

    with pytest.raises(KeyError):
        asyncio.run(Picky(messages=iter(())).agenerate([[HumanMessage("a")], [HumanMessage("b")]], **stating(rd)))
    assert sorted(span.attributes["raindrop.call.outcome"] for span in Spans(collector)) == ["complete", "failed"]


def test_a_cancelled_retriever_lets_go_of_its_caller(provider, collector, rd):
    class Slow(BaseRetriever):
        def _get_relevant_documents(self, query):
            raise KeyboardInterrupt

        async def _aget_relevant_documents(self, query):
            await asyncio.Event().wait()

    async def give_up():
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.05):
                await Slow().ainvoke("a", stating(rd))
        ask(chat_client(provider), "mine")

    asyncio.run(give_up())
    with pytest.raises(KeyboardInterrupt):
        Slow().invoke("a", stating(rd))
    ask(chat_client(provider), "mine")
    assert [span.attributes["raindrop.call.outcome"] for span in Spans(collector)] == ["cancelled"] * 2
