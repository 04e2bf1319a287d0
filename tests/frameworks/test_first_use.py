import runpy
from pathlib import Path

import pytest

from support.core import run_python

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("framework", "example"),
    [
        ("langchain_openai", "langchain_agent"),
        ("deepagents", "deep_agent"),
        ("pydantic_ai", "pydantic_ai_agent"),
        ("strands", "strands_agent"),
        ("agno", "agno_agent"),
        ("google.adk", "adk_runner"),
        ("dspy", "dspy_program"),
        ("agents", "openai_agents_run"),
    ],
)
@pytest.mark.usefixtures("event_loop_for_run_sync")
def test_an_example_prints_its_tools(framework, example, monkeypatch, capsys):
    module = pytest.importorskip(framework)
    monkeypatch.syspath_prepend(EXAMPLES)
    runpy.run_path(str(EXAMPLES / f"{example}.py"), run_name="__main__")
    if framework == "agents":
        module.set_trace_processors([])
    printed = capsys.readouterr().out
    assert printed.count('"name":"lookup_order"') == 2 and "lookup_order.tool" in printed
    assert printed.endswith("Order 1042 is on its way.\n")


def test_init_imports_no_framework():
    source = """
        import sys, raindrop
        raindrop.init()
        print(*sys.modules)
    """
    loaded = set(run_python(source).stdout.split())
    assert {"raindrop_langchain", "raindrop_deep_agents", "raindrop_pydantic_ai", "raindrop_openai_agents"} <= loaded
    assert not loaded & {"langchain_core", "langgraph", "deepagents", "pydantic_ai", "agents", "openai", "pydantic"}


@pytest.mark.parametrize("name", ["agno", "crewai", "dspy", "google_adk", "strands"])
def test_wrap_refuses_what_it_would_not_capture(name):
    class Graph:
        pass

    factory = getattr(pytest.importorskip(f"raindrop_{name}"), f"create_raindrop_{name}")()
    with pytest.raises(TypeError, match=r"wrap\(\) takes .*, not Graph"):
        factory.wrap(Graph())
