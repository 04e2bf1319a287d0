"""A recorded call that is ready to be tried, and how its answers are read."""

from dataclasses import dataclass

from raindrop.formats.writers.history import CALL
from raindrop.records import attributes as names
from raindrop.records.record import SpanRecord
from raindrop.tools.jsonio import Json
from raindrop_playground.queries.results import Call
from raindrop_playground.replay import Arms, Prepared
from raindrop_playground.store import facts
from raindrop_playground.store.answers import UNRECORDED
from raindrop_playground.store.arguments import CALL_PARTS, ToolCall, faults, parts_of
from raindrop_playground.trials.evidence import Arm
from raindrop_playground.trials.results import Answer, Stage

_LONGEST_TEXT = 500
_REFUSALS = (400, 404, 413, 422)  # Other statuses are about the account or the server, and not about the request.


@dataclass(frozen=True)
class Case:
    call: Call
    arms: Arms
    recorded: Answer

    @property
    def expected(self) -> list[str] | None:
        """An expectation may use a renamed tool's new name, if no tool had that name before."""
        if self.call.expected is None:
            return None
        recorded = self.call.tools or ()
        return [name if name in recorded else self.arms.old_names.get(name, name) for name in self.call.expected]

    def request(self, arm: Arm) -> Prepared:
        return self.arms.changed if arm == "changed" else self.arms.unchanged

    def answer(self, arm: Arm, stage: Stage, done: Json) -> Answer:
        """From a replay's `done` event."""
        if done["outcome"] != "complete":
            error = (done["error"] or f"The answer is {done['outcome']}.")[:_LONGEST_TEXT]
            return Answer(stage=stage, error=error, refused=done["status"] in _REFUSALS)
        parts = done["message"]["parts"] if done["message"] else []
        made = [_checked(part, self.request(arm)) for part in parts if part["type"] in CALL_PARTS and part.get("name")]
        called = [call.name for call in made]
        return Answer(
            stage=stage,
            called=sorted(self.arms.decision(called) if arm == "changed" else set(called)),
            invalid=any(call.faults for call in made),
            tool_calls=made,
            text=_text(parts),
        )


def recorded_answer(record: SpanRecord) -> Answer:
    found = facts.read(record)
    assert found.call
    if found.call.offer.ending == UNRECORDED:
        return Answer(id=found.call.id, error="The answer was not recorded.")
    if not found.call.offer.answered:
        error = found.call.error or f"The answer is {found.call.outcome or 'failed'}."
        return Answer(id=found.call.id, error=error[:_LONGEST_TEXT])
    made = [each.call for each in found.made]
    return Answer(
        id=found.call.id,
        called=sorted({call.name for call in made}),
        invalid=any(call.faults for call in made),
        tool_calls=made,
        text=_text(parts_of(record.attributes.get(names.OUTPUT_MESSAGES))),
    )


def _checked(part: Json, request: Prepared) -> ToolCall:
    """Where a provider has no namespaces, the answer's name holds the tool's namespace. A record's never does."""
    name = ".".join(filter(None, (part.get("namespace"), part["name"])))
    tool = next((tool for tool in request.tools if tool.qualified_name == name), None)
    name, schema = (tool.name, tool.input_schema) if tool else (part["name"], None)
    call = ToolCall(name=name, arguments=part.get("arguments"), server=part["type"] != CALL)
    if not call.server and isinstance(schema, dict) and (found := faults(call.arguments, schema)) is not None:
        call.checked, call.faults = True, found
    return call


def _text(parts: list[Json]) -> str:
    return "".join(str(part.get("content") or "") for part in parts if part.get("type") == "text")[:_LONGEST_TEXT]
