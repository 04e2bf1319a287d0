"""A call's replays, grouped by the request that they sent."""

import hashlib
from collections import Counter
from collections.abc import Iterable

import msgspec

from raindrop.tools import diff
from raindrop.tools.jsonio import Json, dumps
from raindrop_playground.queries import Filter, Store
from raindrop_playground.queries.results import Call
from raindrop_playground.replay.losses import listed
from raindrop_playground.replay.source import Source

_ENDINGS = {"token_limit": "cut off", "content_filter": "filtered", "malformed_call": "malformed call"}


class Variant(msgspec.Struct, kw_only=True):
    id: str
    provider: str
    model: str
    changes: list[str]  # how its request differs from the source's; empty if it is as recorded
    tally: dict[str, int] = {}
    runs: list[Call] = []  # all of them, newest first


def variants(store: Store, call_id: str) -> list[Variant]:
    """The variant that was run last comes first."""
    source = Source(store.record(call_id))
    found: dict[str, Variant] = {}
    for run in reversed(list(store.every_call(Filter(replay_of=source.id, replays=True)))):
        replay = Source(store.record(f"{run.trace_id}:{run.id}"))
        request = dumps(
            [replay.provider.name, replay.model, _body(replay) or [replay.system, replay.messages, replay.tools]]
        )
        key = hashlib.sha256(request.encode()).hexdigest()[:12]
        if key not in found:
            changes = _changes(source, replay)
            found[key] = Variant(id=key, provider=replay.provider.name, model=replay.model, changes=changes)
        found[key].runs.append(run)
    for variant in found.values():
        variant.tally = tally((run.called, run.outcome, run.ending) for run in variant.runs)
    return list(found.values())


def tally(runs: Iterable[tuple[list[str], str | None, str | None]]) -> dict[str, int]:
    """In how many runs each tool was called, most first, from each run's calls, outcome and ending.

    A run that did not end well counts as that, whatever it had begun to call.
    """
    counts = Counter[str]()
    for called, outcome, ending in runs:
        if outcome != "complete":
            counts[f"({outcome})"] += 1
        elif ending:
            counts[f"({_ENDINGS.get(ending, ending)})"] += 1
        else:
            counts.update(list(dict.fromkeys(called)) or ["(no tool)"])
    return dict(counts.most_common())


def _changes(source: Source, replay: Source) -> list[str]:
    changes = []
    if replay.provider != source.provider:
        changes.append(f"provider: {replay.provider.name}")
    if replay.model != source.model:
        changes.append(f"model: {replay.model}")
    if replay.tools is not None and (tools := diff(source.tools or [], replay.tools)):
        names = [f"+{name}" for name in tools.added] + [f"-{name}" for name in tools.removed]
        names += [f"~{each.name}" for each in tools.changed + tools.metadata]
        changes.append(f"tools: {listed(names) or 'reordered'}")
    if replay.choice != source.choice:
        changes.append(f"choice: {replay.choice.name or replay.choice.mode if replay.choice else 'unset'}")
    if _words(replay) != _words(source):
        changes.append("messages")
    if names := [
        name
        for name in source.parameters | replay.parameters
        if source.parameters.get(name) != replay.parameters.get(name)
    ]:
        changes.append(f"parameters: {listed(names)}")
    if not changes and source.body and _body(source) != _body(replay):
        changes.append("other fields")
    return changes


def _body(call: Source) -> Json:
    """The page asks for a stream and the command does not, which makes no difference to the model."""
    return {key: value for key, value in (call.body or {}).items() if key not in ("stream", "stream_options")}


def _words(call: Source) -> list[object]:
    """The prompt, less what each format spells in its own way."""
    parts = call.system + [part for message in call.messages for part in message["parts"]]
    return [
        part.get("content") or part.get("arguments") or part.get("response")
        for part in parts
        if part["type"] != "reasoning"
    ]
