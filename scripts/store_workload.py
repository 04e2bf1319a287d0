"""A large store of mixed conversations, for benchmarks.

    python scripts/store_workload.py FILE [CALLS]      1,000,000 calls by default

Four agents work for 60 days, over 12 releases. Their tools, and the words of their messages, come from the catalog of
GitHub's MCP server. A fiftieth of the calls are written as a program would write them, and the rest are copies of those
with other ids and times. Copies share their texts, so the file is smaller than real traffic would make it.
"""

import itertools
import json
import random
import sqlite3
import sys
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from raindrop.records import attributes as names
from raindrop.tools.model import ToolList
from raindrop_playground import open_store
from support import data
from support.stores import SECOND, asked_for, function, result, said, scope, step

COPIES = 50
DAYS, RELEASES = 60, 12
ERRORS = ("rate limit exceeded", "not found", "resource not accessible by integration")
EXAMPLE_VALUES = {"number": 7, "integer": 7, "boolean": True, "array": [], "object": {}}


@dataclass
class Agent:
    name: str
    service: str
    model: str
    size: int  # of its list
    lists: int = 1  # how many lists it chooses from, turn by turn
    tool_spans: bool = True


AGENTS = [
    Agent("coder", "workbench", "gpt-5", 110),
    Agent("reviewer", "workbench", "gpt-5", 30),
    Agent("triage", "helpdesk", "gpt-5-mini", 12, tool_spans=False),
    Agent("router", "helpdesk", "gpt-5-mini", 10, lists=100),
]


def catalog():
    if not data.DATA.is_dir():
        sys.exit(f"this needs the GitHub MCP server's catalog in {data.DATA}")
    return [
        function(tool["name"], tool["inputSchema"], description=tool["description"])
        for tool in data.catalog("github-v1.10.1")
    ]


def declared(tools):
    """A list as Chat Completions spells it."""
    fields = ({"name": it.name, "description": it.description, "parameters": it.input_schema} for it in tools.tools)
    return json.dumps([{"type": "function", "function": each} for each in fields]).encode()


class Traffic:
    def __init__(self):
        self.chance, tools = random.Random(1), catalog()
        self.words = " ".join(tool.description for tool in tools).split()
        self.lists = {}
        for agent in AGENTS:
            choices = [self.chance.sample(tools, agent.size) for _ in range(agent.lists)]
            for release in range(RELEASES):
                if release % 2:  # Every second release rewords one tool of each agent.
                    tool = choices[0][release % agent.size]
                    choices[0][release % agent.size] = replace(tool, description=f"{tool.description} {self.text(8)}")
                self.lists[agent.name, release] = [ToolList(each) for each in choices]
        self.declared = {each: declared(each) for lists in self.lists.values() for each in lists}

    def text(self, words):
        return " ".join(self.chance.choices(self.words, k=words))

    def spans(self, calls):
        """Whole conversations, oldest first, until they hold this many calls."""
        made = 0
        while made < calls:
            day, share = divmod(made * DAYS / calls, 1)
            # Nothing starts late in the day, so that no conversation or copy of one lasts into the next release.
            for span in self.conversation(int(day * 86_400 + share * 72_000), int(day * RELEASES / DAYS)):
                made += span.client
                yield span

    def conversation(self, start, release):
        chance, agent = self.chance, self.chance.choice(AGENTS)
        clock, messages = itertools.count(start, 2), []
        labels = {names.USER: f"user-{chance.randrange(1000)}", names.CONVERSATION: f"c{chance.getrandbits(32):08x}"}
        resource = {
            "service.name": agent.service,
            "service.version": f"1.{release}.0",
            "deployment.environment.name": "staging" if chance.random() < 0.05 else "production",
        }
        for _ in range(chance.choice([1, 1, 1, 2, 2, 3, 5, 12])):
            messages.append(said(f"About order {chance.randrange(100_000)}: {self.text(25)}"))
            tools = chance.choice(self.lists[agent.name, release])
            for span in self.turn(agent, tools, messages, clock):
                yield replace(span, attributes=span.attributes | labels, resource=resource)

    def turn(self, agent, tools, messages, clock):
        """One trace, its spans in the order in which they end. The turn's messages are added to `messages`."""
        chance, began = self.chance, next(clock)
        trace, root = chance.getrandbits(128), chance.getrandbits(64)
        inside = {"trace": trace, "parent_id": root}
        for _ in range(chance.choice([0, 1, 1, 2, 3])):
            tool, id = tools.tools[int(chance.random() ** 3 * agent.size)], f"call_{chance.getrandbits(64):x}"
            answer = asked_for((id, tool.name, self.arguments(tool.input_schema)))
            yield self.call(agent, tools, messages, answer, at=next(clock), **inside)
            failed = chance.random() < 0.06
            returned = json.dumps({"error": chance.choice(ERRORS)} if failed else {"items": self.text(40)})
            messages += [answer, result(id, returned)]
            if agent.tool_spans:
                told = {names.TOOL_CALL_ID: id, names.ENTITY_OUTPUT: returned}
                yield scope(
                    "tool", tool.name, at=next(clock), span_id=chance.getrandbits(64), attributes=told, **inside
                )
        answer = said(self.text(30), "assistant")
        yield self.call(agent, tools, messages, answer, at=next(clock), **inside)
        messages.append(answer)
        yield scope("agent", agent.name, trace=trace, at=began, seconds=next(clock) - began, span_id=root)

    def arguments(self, schema):
        if self.chance.random() < 0.02:
            return {}
        required = {name: schema["properties"][name] for name in schema.get("required", ())}
        return {
            name: field["enum"][0] if "enum" in field else EXAMPLE_VALUES.get(str(field.get("type")), self.text(1))
            for name, field in required.items()
        }

    def call(self, agent, tools, messages, answer, **fields):
        chance, sent = self.chance, json.dumps([chat_message(each) for each in messages]).encode()
        body = b'{"model": "%b", "messages": %b, "tools": %b}' % (agent.model.encode(), sent, self.declared[tools])
        tokens = len(body) // 4
        is_cached = len(messages) > 1 and agent.lists == 1 and chance.random() < 0.9
        attributes = {
            names.REQUEST_MODEL: agent.model,
            names.FORMAT: "openai-chat",
            names.TOOLS_CAPTURE: "exact",
            names.TOOLS_DIGEST: tools.digest,
            names.RESPONSE_ID: f"chatcmpl-{chance.getrandbits(96):x}",
            names.FINISH_REASONS: ["length" if chance.random() < 0.005 else "stop"],
            names.INPUT_TOKENS: tokens,
            names.OUTPUT_TOKENS: chance.randrange(20, 400),
            "gen_ai.usage.cache_read.input_tokens": (tokens - 100) // 128 * 128 * is_cached,
        }
        span = step(messages, answer, None, attributes=attributes, span_id=chance.getrandbits(64), body=body, **fields)
        return replace(span, tools=tools)


def chat_message(message):
    match message["parts"]:
        case [{"type": "tool_call", "id": id, "name": name, "arguments": arguments}]:
            called = {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            return {"role": "assistant", "tool_calls": [called]}
        case [{"type": "tool_call_response", "id": id, "response": response}]:
            return {"role": "tool", "tool_call_id": id, "content": response}
    return {"role": message["role"], "content": message["parts"][0]["content"]}


def build(path, calls=1_000_000):
    with tempfile.TemporaryDirectory() as folder:
        seed = open_store(Path(folder) / "seed.db")
        for batch in itertools.batched(Traffic().spans(calls // COPIES), 500, strict=False):
            seed.write(batch)
        open_store(path).write([])  # This makes the tables.
        with closing(sqlite3.connect(path)) as db:
            copy(db, seed.location)


def copy(db, seed):
    """Each row of the seed becomes COPIES rows, a minute apart. The store's own triggers keep its tallies."""
    db.execute("PRAGMA journal_mode = OFF")
    db.execute("PRAGMA cache_size = -1000000")
    db.execute("ATTACH ? AS seed", [seed])
    copies = f"json_each('{list(range(COPIES))}') AS copy"
    changes = [
        (("key", "trace", "span", "call"), f"{{}} * {COPIES} + copy.value"),
        (("start_ns", "end_ns"), f"{{}} + copy.value * {60 * SECOND}"),
        (("id", "parent_id", "conversation", "response_id"), "renamed({}, copy.value)"),
        (("link", "place"), "{} + copy.value"),
    ]
    changed = {column: expression for columns, expression in changes for column in columns}
    db.create_function("renamed", 2, renamed, deterministic=True)
    with db:
        for table in ("pieces", "lists", "cohorts"):
            db.execute(f"INSERT INTO main.{table} SELECT * FROM seed.{table}")
        for table in ("traces", "spans", "calls", "uses"):
            print(f"Copying {table}", file=sys.stderr)
            columns = [name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", [table])]
            values = ", ".join(changed.get(column, "{}").format(f"old.{column}") for column in columns)
            db.execute(f"INSERT INTO main.{table} SELECT {values} FROM seed.{table} AS old CROSS JOIN {copies}")
        print("Copying words", file=sys.stderr)
        db.execute("CREATE VIRTUAL TABLE temp.seen USING fts5vocab (seed, words, instance)")
        db.execute("CREATE TEMP TABLE texts (doc INTEGER PRIMARY KEY, text)")
        db.execute("INSERT INTO texts SELECT doc, group_concat(term, ' ') FROM seen GROUP BY doc")
        rows = f"SELECT doc * {COPIES} + copy.value, text FROM texts CROSS JOIN {copies}"
        db.execute(f"INSERT INTO main.words (rowid, text) {rows}")
    db.execute("PRAGMA main.journal_mode = WAL")


def renamed(id, copy):
    """An id of the same length. Its first digits differ from copy to copy, as a prefix must tell them apart."""
    if id is None or id.startswith("chatcmpl"):
        return id and f"{id}-{copy}"
    return f"{(int(id[:6], 16) + copy * 335_543) % 16**6:06x}{id[6:]}"


if __name__ == "__main__":
    if not sys.argv[1:] or Path(sys.argv[1]).exists():
        sys.exit("name a file that does not exist yet")
    build(Path(sys.argv[1]), *map(int, sys.argv[2:]))
