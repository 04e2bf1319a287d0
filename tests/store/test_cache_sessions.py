"""Random conversations through the real SDKs, against a provider that keeps a prefix cache.

The oracle asks that cache what each request would have read, had its tools been those of the request before it.
`CACHE_SEEDS=50` runs more sessions.
"""

import os
import random
from dataclasses import dataclass, field, replace

import anthropic
import msgspec
import openai
import pytest

import raindrop
from raindrop_playground import open_store
from support import bedrock
from support.core import run_python
from support.prompt_cache import ANSWER, BLOCK_TOKENS, LEAST_TOKENS, PromptCache, blocks_of, joined, tokens
from support.provider import Provider
from support.stores import SECOND, START

FORMATS = ("anthropic", "openai-chat", "bedrock-converse")
CAUSES = ("added", "removed", "edited", "reordered", "key_order", "choice")
MARKED_PARTS = ["tools system messages"] * 3 + ["system messages", "messages"] * 2 + ["tools", "system", ""]
WORDS = [
    "find",
    "the",
    "order",
    "that",
    "a",
    "customer",
    "placed",
    "and",
    "return",
    "its",
    "status",
    "with",
    "each",
    "parcel",
    "and",
    "refund",
]


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    flipped: bool = False  # Its schema's keys are in the other order.

    @property
    def schema(self):
        schema = {"type": "object", "properties": {"id": {"type": "string"}}}
        return dict(reversed(schema.items())) if self.flipped else schema


@dataclass
class Conversation:
    id: str
    tools: list
    system: str
    markers: dict  # for tools, system and messages, a lifetime or None
    texts: list = field(default_factory=list)
    forced: bool = False
    latest: int | None = None  # the number of its latest request


def text(chance, words):
    return " ".join(chance.choices(WORDS, k=words))


def anthropic_body(talk):
    def marked(blocks, part):
        marker = {"cache_control": {"type": "ephemeral", "ttl": talk.markers[part]}} if talk.markers[part] else {}
        return [*blocks[:-1], blocks[-1] | marker]

    tools = [{"name": it.name, "description": it.description, "input_schema": it.schema} for it in talk.tools]
    said = marked([{"type": "text", "text": each} for each in talk.texts], "messages")
    return {
        "model": "claude-sonnet-4-6",
        "max_tokens": 9,
        "tools": marked(tools, "tools"),
        "system": marked([{"type": "text", "text": talk.system}], "system"),
        "messages": [{"role": ("user", "assistant")[n % 2], "content": [block]} for n, block in enumerate(said)],
        **({"tool_choice": {"type": "any"}} if talk.forced else {}),
    }


def bedrock_body(talk):
    def marker(part):
        return [{"cachePoint": {"type": "default", "ttl": talk.markers[part]}}] if talk.markers[part] else []

    specs = [{"name": it.name, "description": it.description, "inputSchema": {"json": it.schema}} for it in talk.tools]
    messages = [{"role": ("user", "assistant")[n % 2], "content": [{"text": it}]} for n, it in enumerate(talk.texts)]
    messages[-1]["content"] += marker("messages")
    tools = [{"toolSpec": spec} for spec in specs] + marker("tools")
    return {
        "modelId": "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "toolConfig": {"tools": tools, **({"toolChoice": {"any": {}}} if talk.forced else {})},
        "system": [{"text": talk.system}, *marker("system")],
        "messages": messages,
    }


def openai_body(talk):
    functions = [{"name": it.name, "description": it.description, "parameters": it.schema} for it in talk.tools]
    messages = [{"role": ("user", "assistant")[n % 2], "content": each} for n, each in enumerate(talk.texts)]
    return {
        "model": "gpt-4.1",
        "tools": [{"type": "function", "function": each} for each in functions],
        "messages": [{"role": "system", "content": talk.system}, *messages],
        "tool_choice": "required" if talk.forced else "auto",
    }


BODIES = dict(zip(FORMATS, (anthropic_body, openai_body, bedrock_body), strict=True))


def sender(format, url):
    if format == "anthropic":
        return raindrop.wrap(anthropic.Anthropic(base_url=url, max_retries=0)).messages.create
    if format == "openai-chat":
        return raindrop.wrap(openai.OpenAI(base_url=url, max_retries=0)).chat.completions.create
    return raindrop.wrap(bedrock.client(url)).converse


def change_tools(chance, talk, cause, spare):
    """Gives the names of the tools at fault."""
    tools, index = list(talk.tools), chance.randrange(len(talk.tools))
    tool = tools[index]
    match cause:
        case "added":
            unused = [each for each in spare if each.name not in [it.name for it in tools]]
            tools.insert(chance.choice([index, len(tools)]), tool := chance.choice(unused))
        case "removed":
            del tools[index]
        case "edited":
            tools[index] = replace(tool, description=f"{tool.description} As of {chance.random():.6f}.")
        case "reordered":  # It moves past several others, so that no other tool could be said to have moved.
            tool = tools.pop(0)
            tools.append(tool)
        case "key_order":
            tools[index] = replace(tool, flipped=not tool.flipped)
        case "choice":
            talk.forced = not talk.forced
    talk.tools = tools
    return [] if cause == "choice" else [tool.name]


def loss(format, cache, talk, before):
    """The tokens that the request would have read from the one before it with that one's tools, and does not read."""
    unchanged = blocks_of(format, BODIES[format](replace(talk, tools=before.tools, forced=before.forced)))
    blocks = blocks_of(format, BODIES[format](talk))
    would = tokens(cache.match(format, unchanged, cache.used[before.latest]))
    does = tokens(cache.match(format, blocks, cache.entries.values()))
    cacheable = max((end for end, block in enumerate(blocks, 1) if block.seconds), default=len(blocks))
    if not would or tokens(joined(blocks[:cacheable])) < LEAST_TOKENS:
        return 0
    old, new = (tokens(joined(block for block in each if block.is_tool)) for each in (unchanged, blocks))
    return max(would - old - max(does - new, 0), 0) + max(min(old, new) - does, 0)


def play(format, seed, send, cache):
    """Several conversations at once. Gives, for each request: its time, its previous request, and what it lost."""
    chance, history = random.Random(seed), []
    spare = [Tool(f"tool_{number}", text(chance, chance.randrange(40, 120))) for number in range(30)]
    talks = []
    for number in range(4):
        lifetime = chance.choice(["5m", "5m", "1h"])
        parts = chance.choice(MARKED_PARTS)
        markers = {part: lifetime if part in parts else None for part in ("tools", "system", "messages")}
        system = text(random.Random(seed), chance.choice([20, 300]))
        talks.append(Conversation(f"c{number}", spare[: chance.choice([4, 14, 14, 14])], system, markers))
    for number in range(40):
        talk = chance.choice(talks)
        before = replace(talk)
        cache.now += chance.choices([7, 400, 4000], [30, 2, 1])[0]
        talk.texts = [*talk.texts, *[ANSWER] * bool(talk.texts), text(chance, chance.randrange(100, 300))]
        match other_change := chance.randrange(12):  # These miss the cache too, through no fault of the tools.
            case 0:
                talk.system = f"{number}. {talk.system}"
            case 1:
                talk.texts = talk.texts[2:] or talk.texts
        cause, at_fault, lost = chance.choice([*CAUSES, None, None, None]), None, 0
        if cause and before.latest is not None and (len(talk.tools) > 3 or cause == "added"):
            at_fault = change_tools(chance, talk, cause, spare)
            lost = loss(format, cache, talk, before)
        with raindrop.begin(user_id="u", event="chat", convo_id=talk.id):
            send(**BODIES[format](talk))
        talk.latest = number
        history.append((cache.now, before.latest, cause, at_fault, lost, other_change > 1))
    return history


def record(format, seed, path):
    """The sessions' model spans, at the times of the provider's clock."""
    raindrop.init(store=path, auto_instrument=False)
    with Provider(cache := PromptCache()) as provider:
        history = play(format, seed, sender(format, provider.url), cache)
    assert raindrop.flush()
    store = open_store(path)
    spans = [store.record(call.id) for call in store.every_call()]
    starts = [START + now * SECOND for now, *_ in history]
    timed = [msgspec.structs.replace(it, start_ns=at, end_ns=at + SECOND) for it, at in zip(spans, starts, strict=True)]
    return timed, history


@pytest.mark.parametrize("seed", range(int(os.environ.get("CACHE_SEEDS", "1"))))
@pytest.mark.parametrize("format", FORMATS)
def test_every_miss_that_tools_caused_is_found_and_no_other(format, seed, holding, tmp_path):
    spans, history = record(format, seed, tmp_path / "recorded.db")
    ids = [f"{span.span_id:016x}" for span in spans]
    found = {each.call: each for each in holding(spans).cache().breaks}

    for id, (_, previous, cause, at_fault, lost, tools_alone) in zip(ids, history, strict=True):
        if blamed := found.get(id):
            assert lost, blamed
            assert (blamed.previous, blamed.cause, blamed.tools) == (ids[previous], cause, at_fault)
            assert (blamed.evidence, blamed.cost_usd > 0) == ("confirmed", True)
            assert blamed.tokens == pytest.approx(lost, rel=0.3, abs=BLOCK_TOKENS)
        else:  # If the conversation was changed too, the tools' part in the loss can only be estimated.
            assert not (lost and tools_alone), (ids.index(id), cause, lost)
    assert any(lost for *_, lost, _ in history)


FROM_A_SET = """
    import sys, anthropic, raindrop

    raindrop.init(store=sys.argv[1])
    names = {"refund", "find_order", "track_parcel", "escalate", "cancel", "rebook"}
    tools = [{"name": name, "description": f"{name} " * 150, "input_schema": {"type": "object"}} for name in names]
    tools[-1]["cache_control"] = {"type": "ephemeral"}
    anthropic.Anthropic(base_url=sys.argv[2]).messages.create(
        model="claude-sonnet-4-6", max_tokens=9, tools=tools,
        messages=[{"role": "user", "content": [{"type": "text", "text": sys.argv[3]}]}],
    )
"""


def test_a_list_built_from_a_set_is_reordered_in_another_process(tmp_path):
    with Provider(PromptCache()) as provider:
        for seed in "12":
            run_python(FROM_A_SET, tmp_path / "t.db", provider.url, f"Hi {seed}", env={"PYTHONHASHSEED": seed})
    store = open_store(tmp_path / "t.db")
    first, second = store.every_call()
    assert first.tools != second.tools
    (found,) = store.cache().breaks
    assert (found.call, found.previous, found.cause, found.evidence) == (second.id, first.id, "reordered", "confirmed")
    assert found.tokens == second.cache_write_tokens
    assert found.cost_usd == pytest.approx(found.tokens * (3.75 - 0.3) / 1e6)
