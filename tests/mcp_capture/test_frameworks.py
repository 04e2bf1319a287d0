"""The real filesystem and git servers through each framework, with a filter and a prefix."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import raindrop
from raindrop.records import attributes as names
from raindrop_playground import open_store
from raindrop_playground.cli.app import app
from support.provider import Call, Reply

FILESYSTEM = Path(__file__).with_name("node") / "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"
KEPT = ("read_text_file", "list_directory", "git_status")

pytestmark = pytest.mark.skipif(
    not (shutil.which("node") and shutil.which("git") and FILESYSTEM.exists()),
    reason="this needs git, and `npm install --ignore-scripts` in tests/mcp_capture/node",
)


async def openai_agents(servers, url):
    agents = pytest.importorskip("agents")
    from agents.mcp import MCPServerStdio, create_static_tool_filter
    from openai import AsyncOpenAI

    agents.set_trace_processors([])
    options = {"tool_filter": create_static_tool_filter(list(KEPT)), "client_session_timeout_seconds": 100}
    files, git = (MCPServerStdio(server, name=name, **options) for name, server in servers.items())
    async with files, git:
        model = agents.OpenAIChatCompletionsModel("m", AsyncOpenAI(base_url=url))
        config = {"include_server_in_tool_names": True, "convert_schemas_to_strict": True}
        await agents.Runner.run(agents.Agent("desk", model=model, mcp_servers=[files, git], mcp_config=config), "Go")


async def pydantic_ai(servers, url):
    framework = pytest.importorskip("pydantic_ai")
    from fastmcp.client.transports import StdioTransport
    from pydantic_ai.mcp import MCPToolset
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    toolsets = [
        MCPToolset(StdioTransport(**server, keep_alive=False), init_timeout=100)
        .filtered(lambda context, tool: tool.name in KEPT)
        .prefixed(name)
        for name, server in servers.items()
    ]
    await framework.Agent(OpenAIChatModel("m", provider=OpenAIProvider(base_url=url)), toolsets=toolsets).run("Go")


async def langchain(servers, url):
    """A config with several servers is served through one more, inside the process."""
    pytest.importorskip("langchain")
    from langchain.agents import create_agent
    from langchain.mcp import MCPAdapter
    from langchain_openai import ChatOpenAI

    config = {name: server | {"keep_alive": False} for name, server in servers.items()}
    async with MCPAdapter({"mcpServers": config}) as adapter:
        tools = [tool for tool in await adapter.list_tools() if tool.name.endswith(KEPT)]
        await create_agent(ChatOpenAI(model="m", base_url=url), tools).ainvoke({"messages": [("user", "Go")]})


async def strands(servers, url):
    framework = pytest.importorskip("strands")
    from mcp import StdioServerParameters, stdio_client
    from strands.models.openai import OpenAIModel
    from strands.tools.mcp import MCPClient

    def client(name, server):
        options = {"prefix": name, "tool_filters": {"allowed": list(KEPT)}, "startup_timeout": 100}
        return MCPClient(lambda: stdio_client(StdioServerParameters(**server)), **options)

    model = OpenAIModel(client_args={"base_url": url}, model_id="m")
    agent = framework.Agent(model=model, tools=[client(*each) for each in servers.items()], callback_handler=None)
    await agent.invoke_async("Go")
    agent.cleanup()


@pytest.mark.parametrize("run", [openai_agents, pydantic_ai, langchain, strands])
async def test_why_gives_each_of_the_three_answers(run, provider, tmp_path, monkeypatch):
    pytest.importorskip("mcp_server_git")
    monkeypatch.setenv("FASTMCP_CHECK_FOR_UPDATES", "off")
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    servers = {
        "disk": {"command": "node", "args": [str(FILESYSTEM), str(tmp_path)]},
        "vcs": {"command": sys.executable, "args": ["-m", "mcp_server_git", "--repository", str(tmp_path)]},
    }

    def use_both(request):
        read, status = (next(it for it in request.tool_names if it.endswith(name)) for name in (KEPT[0], KEPT[2]))
        return Reply(calls=[Call(read, {"path": "missing.txt"}), Call(status, {"repo_path": str(tmp_path)})])

    provider.script(use_both)
    raindrop.init(store=(db := tmp_path / "traces.db"))
    await run(servers, provider.url + "/v1")
    raindrop.flush()

    def why(name):
        return json.loads(CliRunner().invoke(app, ["why", name, "--json", "--db", str(db)]).stdout)

    store = open_store(db)
    files, git = sorted(store.call("last").servers, key=lambda server: "git" in server.name)
    had = why("list_directory")
    assert had["tool"] in provider.last.tool_names and had["tool"] != "list_directory"
    assert had["counts"]["not_called"] == 2
    left_out = f"listed by `secure-filesystem-server` {files.version}, and left out before the request"
    assert why("write_file")["reasons"] == [{"verdict": "not_offered", "reason": left_out, "count": 2}]
    (never,) = why("merge_pull_request")["reasons"]
    assert never["reason"] == f"`mcp-git` {git.version} and `secure-filesystem-server` {files.version} did not list it"

    assert [*files.offered.values(), *git.offered.values()] == list(KEPT)
    assert {each.name: (each.called, each.failed) for each in store.tools().servers} == {
        "secure-filesystem-server": (1, 1),
        "mcp-git": (1, 0),
    }
    spans = [span.attributes for span in store.trace("last").spans if span.kind == "tool"]
    assert sorted((it[names.MCP_SERVER], it[names.MCP_IS_ERROR]) for it in spans) == [
        ("mcp-git", False),
        ("secure-filesystem-server", True),
    ]
    assert len(store.traces().items) == 1
    assert files.altered or run is not openai_agents  # It was told to make the schemas strict.
