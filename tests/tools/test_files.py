import json

import pytest

from raindrop.tools import ToolError, convert, load, parse
from raindrop.tools.decoding import MAX_BYTES

F, G = ({"name": name, "description": "é\u2028", "inputSchema": {"type": "object"}} for name in "fg")


def text(value, indent=None):
    return json.dumps(value, ensure_ascii=False, indent=indent) + "\n"


def reply(*tools, **more):
    return {"jsonrpc": "2.0", "id": 1, "result": {"tools": tools, **more}}


SESSION = [
    {"jsonrpc": "2.0", "id": 0, "result": {"serverInfo": {"name": "demo"}}},
    {"jsonrpc": "2.0", "method": "notifications/initialized"},
    {"jsonrpc": "2.0", "id": 1, "method": "tools/list"},
    reply(F, G),
    {"jsonrpc": "2.0", "id": 2, "result": {"content": []}},
    reply(F, G) | {"id": 3},
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "content",
    [
        text([F, G], 2),
        text({"tools": [F, G]}, 2),
        text(reply(F, G)),
        text(F) + "\n" + text(G),
        text(reply(F, nextCursor="2")) + text(reply(G)),
        text([text(F), text(G)]),
        text({"model": "m", "messages": [], **convert([F, G], "openai").body}),
        text({"modelId": "m", **convert([F, G], "bedrock").body}),
        text({"contents": [], **convert([F, G], "gemini", "auto").body}),
        text({"model": "m", "contents": [], "config": convert([F, G], "gemini").body}),
        text({"type": "response.create", "model": "m", **convert([F, G], "canonical").body}),
        text({"data": [F, G], "object": "list"}),
        text({"data": {"tools": [F, G]}}),
        text([reply(F, nextCursor="2"), reply(G)]),
        "".join(map(text, SESSION)),
        "HTTP/1.1 200 OK\n\nevent: endpoint\ndata: /messages\n\n: ping\n\nid: 1\ndata: " + text(reply(F, G)) + "\n",
        "event: message\n" + "".join(f"data: {line}\n" for line in json.dumps(reply(F, G), indent=1).splitlines()),
        "".join(text({"messages": [n], "tools": convert([F, G], "openai").tools}) for n in range(3)),
        "# Ours\ndata:\n  tools:\n" + "".join(f"  - {json.dumps(each)}\n" for each in (F, G)),
        f"---\n{json.dumps(F)}\n---\n{json.dumps(G)}\n",
    ],
    ids=range(20),
)
def test_every_kind_of_file_reads_alike(content, newline, encoding):
    assert load(content.replace("\n", newline).encode(encoding)) == parse([F, G])


def test_yaml_keeps_words_and_dates_as_text():
    [tool] = load(b"name: f\nparameters:\n  properties:\n    on: {enum: [yes, no, =], default: 2027-01-05 10:00:00}\n")
    assert tool.input_schema == {"properties": {"on": {"enum": ["yes", "no", "="], "default": "2027-01-05 10:00:00"}}}


def test_dockers_arguments_become_a_schema():
    arguments = [
        {"name": "tags", "type": "array", "desc": "Tags", "items": {"type": "string"}},
        {"name": "limit", "type": "integer", "desc": "", "optional": True},
    ]
    [tool] = load(text([{"name": "f", "arguments": arguments}]).encode())
    assert tool.input_schema == {
        "type": "object",
        "properties": {
            "tags": {"type": "array", "description": "Tags", "items": {"type": "string"}},
            "limit": {"type": "integer"},
        },
        "required": ["tags"],
    }


def test_the_mcp_sdks_dump_reads_as_its_reply_does():
    from mcp.types import ListToolsResult

    listed = F | {"title": "T", "annotations": {"readOnlyHint": True}, "outputSchema": {"type": "object"}}
    dump = ListToolsResult.model_validate(
        {"tools": [listed | {"_meta": {"a_b": 1}}, G], "nextCursor": "2"}
    ).model_dump()
    found = load(text(dump).encode())
    assert found == parse([listed | {"_meta": {"a_b": 1}}, G])
    assert found.partial
    assert list(convert(found, "anthropic").tools[0]) == ["name", "description", "input_schema"]


def test_one_tool_no_tools_and_a_first_page(tmp_path):
    (path := tmp_path / "f.json").write_text(json.dumps(F))
    assert load(path) == load(str(path)) == parse([F])
    assert load(b"[]") == load(b'{"model": "m", "messages": []}') == []
    assert load(text(reply(F, nextCursor="2")).encode()).partial
    assert not load(text(reply(F)).encode()).partial


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'[\r\n  {"name": "f"},\r\n  {"name" "g"}\r\n]', "line 3, column 11"),
        (b'{"name": "f"}\n{"name": \n', "line 3, column 1"),
        (b'[{"name": "f"}, 7]', "index 1"),
        (b'[\n{"name": "caf\xe9"}]', "line 2 is not valid UTF-8"),
        (b'[{"name": "f", "parameters": {"maximum": NaN}}]', "line 1, column 42.*NaN"),
        (b" \n", "empty"),
        (b'{"mcpServers": {"git": {"command": "git-mcp"}}}', "configures MCP servers"),
        (b"null", "expected an object"),
        (b"[" * 100_000, "deeper than 200"),
        (b'{"name": "f", "parameters": ' + b'{"not":' * 200 + b"{}" + b"}" * 201, "deeper than 200"),
        (b'{"jsonrpc": "2.0", "id": 1, "error": {}}', "not a reply that lists tools"),
        (b'{"model": "m", "tools": [{"name": "f"}]}\n{"model": "m", "tools": [{"name": "g"}]}', "1 and 2 offer diff"),
        (b'{"jsonrpc": "2.0", "result": {}}\n{"jsonrpc": "2.0", "error": {"message": "no"}}', 'has the error.*"no"'),
        (b'{"tools": [{"name": "f"}]}\n{"tools": [{"name": "f", "description": "d"}]}', "different lists .* 'f'"),
        (b'{"data": {"user": 1}}', "'data' holds neither"),
        (b'event: message\ndata: {"result": oops}', "line 2, column 18"),
        (b"- name: f\n  description: a: b\n", "YAML at line 2, column 17"),
        (b"- name: f\n  name: g\n", "line 2.*duplicate key"),
        (b"Server running on stdio", "neither JSON nor YAML.*Server running"),
        (b"- &a {name: f, parameters: {items: *a}}", "deeper than 200"),
        (b"a0: &a0 [1]\n" + b"".join(b"a%d: &a%d [*a%d, *a%d]\n" % (n + 1, n + 1, n, n) for n in range(40)), "aliases"),
        (b'{"contents": [], "cachedContent": "c"}', "holds this request's tools"),
        (b'{"messages": [], "thread": {"type": "continue"}}', "holds this request's tools"),
        (b'{"prompt": {"id": "p"}}', "holds this request's tools"),
        (b'{"input": "hi", "previous_response_id": "r"}', "holds this request's tools"),
        (b'{"input": "hi", "previous_interaction_id": "i"}', "holds this request's tools"),
        (b'{"input": [{"type": "additional_tools", "tools": [{}]}]}', "additional_tools"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(content, message):
    with pytest.raises(ToolError, match=message):
        load(content)


def test_a_huge_or_missing_file_is_refused(tmp_path):
    with pytest.raises(ToolError, match=r"cannot read .*No such file"):
        load(tmp_path / "huge.json")
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(ToolError, match="larger than 128 MiB"):
        load(tmp_path / "huge.json")
