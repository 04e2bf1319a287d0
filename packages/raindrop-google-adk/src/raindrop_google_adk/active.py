"""The run in progress, for a tool or a callback that wants to add to its event."""

from typing import Any

from raindrop.capture import scopes
from raindrop.capture.scopes import Scope, Summary
from raindrop.factory import Interaction
from raindrop.records import attributes as names


class ActiveRun(Interaction):
    """An `Interaction` whose event is sent, and whose span ends, when the run does."""

    def __init__(self, run: Scope, summary: Summary) -> None:
        self.id = run.identity[names.EVENT_ID]
        self.finished = False
        self._scope = run
        self._summary = summary

    def update(self, **fields: Any) -> None:
        self._summary.properties.update(fields.pop("properties", None) or {})
        self._summary.attachments += fields.pop("attachments", None) or []
        self._summary.stated.update({name: fields[name] for name in ("input", "output", "model") if fields.get(name)})

    def set_output(self, text: str) -> None:
        self.update(output=text)

    def finish(self, *, output: str | None = None, **extra: Any) -> None:
        self.update(output=output, **extra)


def get_active_interaction() -> ActiveRun | None:
    """The current run of a wrapped runner, if there is one."""
    for outer in scopes.enclosing():
        if outer.reporter and outer.summary:
            return ActiveRun(outer, outer.summary)
    return None
