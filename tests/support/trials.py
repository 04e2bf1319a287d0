"""A shop's recorded calls, and a model whose choice depends on the descriptions that it is sent."""

import json
import re

from raindrop.records import attributes as names
from raindrop_playground import replay
from support.provider import Call, Reply
from support.replays import ORDER

TOOLS = [
    {"name": "lookup", "description": "For the status of an order", "inputSchema": ORDER},
    {"name": "refund", "description": "For money back", "inputSchema": ORDER},
    {"name": "cancel", "description": "For a stop to an order", "inputSchema": ORDER},
]
HARMLESS = TOOLS[1] | {"description": "For money back, in full"}
HARMFUL = TOOLS[0] | {"description": "For the status of an order, or money matters"}


def reader(request):
    """Calls the first tool whose description has the word that the user is asking about."""
    word, order = re.search(r"About (\w+) (\d+)", request.body.decode()).groups()
    fitting = [tool["name"] for tool in request.tools if word in tool["description"].split()]
    return Call(fitting[0], {"order": int(order)}) if fitting else Reply("I cannot help")


def shop(store, words, provider="openai", tools=TOOLS, start=0, **attributes):
    """Asks the configured provider about each word, and stores the calls as traffic. Returns their ids."""
    ids = []
    for order, word in enumerate(words, start):
        messages = [{"role": "user", "parts": [{"type": "text", "content": f"About {word} {order}"}]}]
        draft = replay.Draft(provider=provider, model="m", messages=messages, tools=tools)
        run = replay.send(None, replay.prepare(store, draft, stream=False))
        run.wait()
        del run.record.attributes[names.REPLAY_OF]
        run.record.attributes.update(attributes)
        store.write([run.record])
        ids.append(f"{run.record.span_id:016x}")
    return ids


def saved(path, *declarations):
    with open(path, "w") as file:
        json.dump(declarations, file)
    return str(path)
