"""All that is known of one call in a trial, and what its runs are compared with."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from raindrop_playground.trials.results import Answer, Stage
from raindrop_playground.trials.statistics import Table

type Arm = Literal["unchanged", "changed"]


@dataclass(eq=False)
class Evidence:
    recorded: Answer
    expected: list[str] | None = None
    runs: dict[Arm, list[Answer]] = field(default_factory=lambda: {"unchanged": [], "changed": []})

    @property
    def reference(self) -> Answer:
        return self.recorded if self.expected is None else Answer(called=sorted(set(self.expected)))

    @property
    def met_as_recorded(self) -> bool:
        return meets(self.recorded, self.reference)

    @property
    def baseline(self) -> Answer:
        """The reference; or, if the model no longer makes the recorded decision at all, what it does now."""
        fresh = [run for run in self.of("unchanged", "retest") if run.error is None]
        if self.expected is None and fresh and not any(meets(run, self.recorded) for run in fresh):
            return commonest(fresh)
        return self.reference

    @property
    def departed(self) -> bool:
        return any(not meets(run, self.reference) for run in self.usable("changed", "screen"))

    def copy(self) -> "Evidence":
        return Evidence(self.recorded, self.expected, {arm: runs[:] for arm, runs in self.runs.items()})

    def of(self, arm: Arm, *stages: Stage) -> list[Answer]:
        return [run for run in self.runs[arm] if run.stage in stages]

    def usable(self, arm: Arm, *stages: Stage) -> list[Answer]:
        """An outage says nothing of the request, but a refusal does."""
        return [run for run in self.of(arm, *stages) if run.error is None or run.refused]

    def table(self, reference: Answer, *stages: Stage) -> Table:
        before, after = self.usable("unchanged", *stages), self.usable("changed", *stages)
        before_met, after_met = (sum(meets(run, reference) for run in runs) for runs in (before, after))
        return Table(before_met, len(before), after_met, len(after))


def meets(answer: Answer, reference: Answer) -> bool:
    """Invalid arguments are a departure, unless the reference had them too."""
    return answer.error is None and answer.called == reference.called and (reference.invalid or not answer.invalid)


def commonest(answers: Iterable[Answer]) -> Answer:
    """Of the decisions that are equally common, always the same one."""
    ordered = sorted(answers, key=lambda answer: answer.label)
    counts = Counter(answer.label for answer in ordered)
    return max(ordered, key=lambda answer: counts[answer.label])
