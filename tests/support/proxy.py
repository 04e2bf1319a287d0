"""The recording proxy for tests, in this process or as the command. Every upstream is the loopback provider."""

import http.client
import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

from raindrop.context.scopes import Scope
from raindrop_playground import open_store
from raindrop_playground.proxy.serving import serving
from raindrop_playground.proxy.upstreams import configured

COMMAND = [sys.executable, "-m", "raindrop_playground", "proxy"]
SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
REFUND = {"type": "function", "function": {"name": "refund", "description": "Refund an order", "parameters": SCHEMA}}
CHAT = "/openai/v1/chat/completions"


def chat(text="Hello", **fields):
    return json.dumps({"model": "m", "messages": [{"role": "user", "content": text}], "tools": [REFUND], **fields})


def base_urls(url):
    """All four, so that no provider's own address is left as a default."""
    return {
        "OPENAI_BASE_URL": f"{url}/v1",
        "ANTHROPIC_BASE_URL": url,
        "GOOGLE_GEMINI_BASE_URL": url,
        "OLLAMA_HOST": url,
    }


def environment(provider, home, **more):
    """Nothing is inherited but PATH."""
    store = {"RAINDROP_DB": str(home / "traces.db")}
    return {"PATH": os.environ["PATH"], "HOME": str(home), **store, **base_urls(provider.url), **more}


def run(provider, home, *arguments, **more):
    env = environment(provider, home, **more)
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], env=env, cwd=home, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )


def recorded(home):
    """The calls in the store, oldest first."""
    store = open_store(home / "traces.db")
    return [store.call(call.id) for call in reversed(store.calls(limit=500).items)]


def function_tools(call):
    """A stored call's list, in the shape of the provider's oracle."""
    return [
        {"name": tool["name"], "description": tool.get("description"), "schema": tool.get("inputSchema")}
        for tool in call.definitions
        if tool["type"] == "function"
    ]


class Records(list):
    """A sink."""

    keeps_body = True
    emit = list.append
    __hash__ = object.__hash__

    def flush(self, timeout):
        return True


@dataclass
class Proxy:
    port: int

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def send(self, path=CHAT, body=None, headers=None, method="POST"):
        """The unread response. http.client neither tidies a path nor decompresses."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        body = chat() if body is None and method == "POST" else body
        connection.request(method, path, body, {"Connection": "close", **(headers or {})})
        return connection.getresponse()


@contextmanager
def proxying(provider, sink, *options, **environ):
    listener = socket.create_server(("127.0.0.1", 0))
    with serving(listener, configured(base_urls(provider.url) | environ, options), sink, Scope(parent=None)):
        yield Proxy(listener.getsockname()[1])
