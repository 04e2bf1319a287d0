"""A stdio MCP server that starts at once: `python mcp_scripted_server.py NAME VERSION TOOL...`, two tools to a page.

The tools `fail`, `hang` and `die` do as they say, and `grow` adds a tool.
"""

import json
import sys

name, version, *tools = sys.argv[1:]


def answer(method, params):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": name, "version": version}}
        return {"protocolVersion": params["protocolVersion"], **about}
    if method == "tools/list":
        start = int(params.get("cursor") or 0)
        page = [{"name": tool, "description": f"Does {tool}", "inputSchema": {"type": "object"}} for tool in tools]
        return {"tools": page[start : start + 2]} | ({"nextCursor": str(start + 2)} if tools[start + 2 :] else {})
    if params.get("name") == "die":
        sys.exit()
    if params.get("name") == "grow":
        tools.append("grown")
    return {"content": [{"type": "text", "text": f"ran {params['name']}"}], "isError": params["name"] == "fail"}


for line in sys.stdin:
    message = json.loads(line)
    params = message.get("params") or {}
    if "id" not in message or params.get("name") == "hang":
        continue
    if message["method"] in ("initialize", "tools/list", "tools/call"):
        reply = {"result": answer(message["method"], params)}
    else:
        reply = {"error": {"code": -32601, "message": "Method not found"}}
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
