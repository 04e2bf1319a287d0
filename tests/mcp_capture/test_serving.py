"""`raindrop mcp`, driven by the official client."""

import json
import re
import subprocess
import sys
from contextlib import asynccontextmanager

import mcp
from hypothesis import given, settings
from hypothesis import strategies as st

from raindrop.records import attributes as names
from raindrop_playground import open_store
from raindrop_playground.mcp_server.serving import pages
from support.data import ROOT
from support.stores import call, function


@asynccontextmanager
async def serving(db, *options):
    command = ["-m", "raindrop_playground", "mcp", "--db", str(db), *options]
    program = mcp.StdioServerParameters(command=sys.executable, args=command, cwd=db.parent)
    async with mcp.stdio_client(program) as streams, mcp.ClientSession(*streams) as session:
        await session.initialize()

        async def ask(name, **arguments):
            result = (await session.call_tool(name, arguments)).model_dump(by_alias=True)
            return ("FAILED " if result["isError"] else "") + result["content"][0]["text"]

        yield session, ask


async def test_three_calls_find_why_order_1043_was_not_refunded(tmp_path):
    db = tmp_path / "traces.db"
    run = [sys.executable, "-m", "raindrop_playground", "run", "--db", db, ROOT / "examples/support_agent.py"]
    subprocess.run(run, check=True, capture_output=True)
    async with serving(db) as (_, ask):
        id = (await ask("search", text="1043")).splitlines()[-1].split()[0]
        shown = await ask("show", id=id)
        assert "I want my money back" in shown and "lookup_order" in shown
        answer = await ask("why", tool="refund", filter={"trace": id})
    assert re.search(r"^ +[1-9] +1  not offered$", answer, re.M) and re.search(r"^ +0 +0  called$", answer, re.M)


async def test_every_tool_answers_in_pages_and_nothing_is_started_or_written(tmp_path):
    many = [function(f"tool.{number}", {"type": "object"}, description="é" * 50) for number in range(200)]
    (store := open_store(db := tmp_path / "traces.db")).write([call(many, ["tool.0"]), call(many[1:])])
    (tmp_path / "new.json").write_text("[]")
    (tmp_path / ".mcp.json").write_text(json.dumps({"mcpServers": {"x": {"command": "touch", "args": ["started"]}}}))
    marker, first = store.marker(), store.calls().items[-1].id

    async with serving(db, "--max-tokens", "1000") as (session, ask):
        listed = (await session.list_tools()).model_dump(by_alias=True)["tools"]
        assert {"search", "show", "trace", "why", "tools", "history", "diff", "check"} <= {it["name"] for it in listed}
        assert all(tool["annotations"]["readOnlyHint"] for tool in listed)

        count = int(re.search(r"\[page 1 of (\d+); ask again with page=2", await ask("tools"))[1])
        texts = [await ask("tools", page=number + 1) for number in range(count)]
        assert max(len(text.encode()) for text in texts) < 3100
        assert len(re.findall(r"^tool\.\d+", "\n".join(texts), re.M)) == 200

        cursor = re.search(r"cursor=(\S+)", await ask("search", limit=1))[1]
        assert "tool.0" in (await ask("search", cursor=cursor)).splitlines()[1]
        assert "tool.0({})" in await ask("trace", id=first)
        assert (await ask("cache")).startswith("Tools broke no cache in 2 calls.")
        assert "- tool.0" in await ask("history", tool="tool.0")
        assert "- tool.0" in await ask("diff", a=first, b="last")
        assert "was called 1 time" in await ask("diff", a=first, b="new.json", against_calls=True)
        assert (await ask("check", target="openai")).startswith("2 lists, 800 errors")
        assert (await ask("check", target="gemini", source="last")).startswith("199 tools, 0 errors")

        assert re.match("FAILED .*no call 'abc'", await ask("show", id="abc"))
        assert re.match("FAILED .*no key 'colour'", await ask("tools", filter={"colour": "red"}))
        assert re.match("FAILED .*has pages 1 to", await ask("tools", page=99))
        for name in ("mcp:x", "-"):
            assert re.match("FAILED .*neither a call's id nor a file", await ask("diff", a=name, b="last"))
    assert (store.marker(), (tmp_path / "started").exists()) == (marker, False)


async def test_the_agent_is_told_what_an_answer_leaves_out(tmp_path):
    catalog = {names.TOOLS_CAPTURE: "catalog", names.TOOLS_SOURCE: "x"}
    open_store(db := tmp_path / "traces.db").write([call(None), call(["a"], attributes=catalog)])
    (tmp_path / "page.json").write_text('{"tools": [], "nextCursor": "2"}')
    async with serving(db) as (_, ask):
        assert "the tools of 1 call are unknown" in await ask("check", target="openai")
        assert re.match("FAILED .*nothing to check", await ask("check", target="openai", filter={"user": "x"}))
        compared = await ask("diff", a="last", b="page.json")
        assert "is from its catalog" in compared and "one page of a longer list" in compared
        for name in ("tools", "cache", "history"):
            assert await ask(name, filter={"user": "x"}) == "No call matches."


@settings(derandomize=True, database=None)
@given(st.text("a\né😀"), st.integers(4, 20))
def test_pages_lose_nothing(text, size):
    found = pages(text, size)
    assert "".join(found) == text.strip("\n")
    assert max(len(page.encode()) for page in found) <= size
