"""One call of a trial in words, for the terminal and the reports."""

from collections import Counter
from collections.abc import Iterator

from raindrop.tools.jsonio import dumps
from raindrop_playground.trials.results import Answer, TrialCall, short


def arms(call: TrialCall) -> Iterator[tuple[str, list[str]]]:
    """What was expected, what was recorded, and what each arm did."""
    if call.expected is not None:
        yield "expected", ["+".join(call.expected) or "no tool"]
    yield "recorded", [_spelled(call.recorded)]
    for label, runs in (("unchanged", call.unchanged), ("changed", call.changed)):
        if runs:
            examples = {run.label: run for run in reversed(runs)}
            counts = Counter(run.label for run in runs).most_common()
            yield label, [f"{count}/{len(runs)} {_spelled(examples[kind])}" for kind, count in counts]


def _spelled(answer: Answer) -> str:
    if answer.error is not None:
        return f"{answer.label}: {short(answer.error)}"
    if not answer.tool_calls:
        return f'no tool: "{short(answer.text)}"' if answer.text else "no tool"
    made = (f"{call.name}({short(dumps(call.arguments)) if call.arguments else ''})" for call in answer.tool_calls)
    faults = [fault for call in answer.tool_calls for fault in call.faults]
    return ", ".join(made) + (f", invalid: {faults[0]}" if faults else "")
