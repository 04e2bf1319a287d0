"""Arguments given by position mean what they do in the vendor's packages."""

import importlib
import inspect
import operator

import pytest

import raindrop
from raindrop.capture.scopes import open_run

FIRST = "api_key user_id convo_id project_id "
COMMON = FIRST + "tracing_enabled bypass_otel_for_tools disable_auto_instrument event_name event_id endpoint"
FACTORIES = {
    **dict.fromkeys(["azure_openai", "bedrock", "dspy", "google_adk", "pydantic_ai", "strands", "vertex_ai"], COMMON),
    **dict.fromkeys(["agno", "crewai"], FIRST + "tracing_enabled bypass_otel_for_tools event_name event_id endpoint"),
    "deep_agents": FIRST + "tracing_enabled bypass_otel_for_tools event_name endpoint",
    "openai_agents": FIRST + "tracing_enabled bypass_otel_for_tools disable_auto_instrument endpoint",
    "langchain": FIRST
    + "trace_chains trace_retrievers filter_langgraph_internals event_name tracing_enabled bypass_otel_for_tools "
    + "endpoint",
}
FUNCTIONS = {
    "init": "api_key wizard_session tracing_enabled auto_instrument bypass_otel_for_tools endpoint "
    "local_workshop_url max_text_field_chars project_id app_git",
    "Raindrop": "api_key",
    "Raindrop.begin": "user_id event event_id properties input attachments convo_id model",
    "Raindrop.start_span": "kind name version event_id user_id event convo_id",
    "Raindrop.track": "user_id event event_id timestamp properties attachments",
    "Raindrop.track_ai": "user_id event event_id model input output convo_id properties timestamp attachments",
    "Raindrop.track_ai_partial": "event",
    "Raindrop.track_signal": "event_id name signal_type timestamp properties attachment_id comment after sentiment",
    "Raindrop.identify": "user_id traits",
    "interaction": "name version method_name tools",
    "task": "name version method_name tlp_span_kind",
    "tool": "name version method_name",
}


@pytest.fixture(autouse=True)
def _no_hosted_default(collector, monkeypatch):
    """An `endpoint` that lands in the wrong parameter must not send anything towards the hosted service."""
    monkeypatch.setattr("raindrop.export.http.RAINDROP", collector.url + "/default/v1/")


def creator(package):
    return getattr(importlib.import_module(f"raindrop_{package}"), f"create_raindrop_{package}")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_cores_functions(name):
    parameters = inspect.signature(operator.attrgetter(name)(raindrop)).parameters.values()
    found = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD and each.name != "self"]
    assert found == FUNCTIONS[name].split()


def test_init_passes_on_what_it_is_given_by_position(collector):
    raindrop.init("key", None, True, True, False, collector.url, None, 2, "shop", False)
    raindrop.track_ai("u7", "chat", input="Hello")
    assert raindrop.flush()
    assert collector.requests[0].headers["x-raindrop-project-id"] == "shop"
    assert collector.requests[0].path == "/v1/events/track"
    assert collector.events[0]["ai_data"]["input"] == "He...[truncated by raindrop]"


@pytest.mark.parametrize("package", FACTORIES)
def test_a_factory(collector, package):
    order = FACTORIES[package].split()
    values = {"api_key": package, "user_id": "u7", "convo_id": "c1", "project_id": "shop", "endpoint": collector.url}
    values |= {"event_name": "chat", "event_id": "e1", "tracing_enabled": False}
    rd = creator(package)(*(values.get(name, True) for name in order))
    open_run(rd.integration, "desk", rd.binding).close()
    assert rd.flush()
    (request,), (event,) = collector.requests, collector.events  # and no span
    assert (request.headers["authorization"], request.headers["x-raindrop-project-id"]) == (f"Bearer {package}", "shop")
    assert request.path == "/v1/events/track"
    assert (event["user_id"], event["ai_data"]["convo_id"]) == ("u7", "c1")
    assert event["event"] == ("chat" if "event_name" in order else "ai_generation")
    assert (event["event_id"] == "e1") == ("event_id" in order)
    assert rd.positional == tuple(order)
    with pytest.raises(TypeError, match=f"at most {len(order)} arguments by position"):
        creator(package)(*[None] * (len(order) + 1))
    with pytest.raises(TypeError, match=r"multiple values .* 'user_id'"):
        creator(package)(None, "u7", user_id="u8")


def test_langchains_own_switches():
    pytest.importorskip("langchain_core")
    for switches in ((False, True, True), (True, False, True), (True, True, False)):
        handler = creator("langchain")(None, None, None, None, *switches).handler
        bare = type(handler)("u7", "c1", *switches, "chat")
        for each in (handler, bare):
            assert (each.trace_chains, each.trace_retrievers, each.filter_langgraph_internals) == switches
