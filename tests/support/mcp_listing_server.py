"""An MCP server for the tests of `mcp:NAME`: `python mcp_listing_server.py BEHAVIOUR`.

Over stdio it speaks the protocol by hand, so that it starts at once and can misbehave.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

behaviour = sys.argv[1]
Path(f"{behaviour}.pid").write_text(str(os.getpid()))
if behaviour == "dies":
    sys.exit(f"cannot log in with {os.environ['TOKEN']}")
if behaviour == "hangs":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(120)

print("A line that is not JSON, as careless servers print", flush=True)
for line in sys.stdin:
    message = json.loads(line)
    with open("methods.log", "a") as log:
        print(message["method"], file=log)
    answer = {"error": {"code": -32601, "message": "Method not found"}}
    if message["method"] == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "test", "version": "1"}}
        answer = {"result": {"protocolVersion": message["params"]["protocolVersion"], **about}}
    elif message["method"] == "tools/list":
        page = int(message.get("params", {}).get("cursor") or 0)
        schema = {"type": "object", "properties": {"z": {"default": None}, "a": {}}}
        tool = {"name": f"page{page}", "description": " ".join([os.environ.get("WORD", ""), *sys.argv[2:]])}
        following = {"nextCursor": "1" if behaviour == "circles" else str(page + 1)} if page < 2 else {}
        answer = {"result": {"tools": [tool | {"inputSchema": schema}], **following}}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
