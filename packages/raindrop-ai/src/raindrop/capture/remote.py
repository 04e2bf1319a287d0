"""For integrations: the run of an agent that works in another process, and tells of its steps in events."""

import weakref

from raindrop.calls.call import ModelCall
from raindrop.capture.scopes import Scope
from raindrop.context.routing import route_for
from raindrop.formats.model import Format
from raindrop.guard import at_fork, contained
from raindrop.records.attributes import TOOL_CALL_ID

__all__ = ["RemoteRun"]

_runs: "weakref.WeakSet[RemoteRun]" = weakref.WeakSet()
at_fork(after_in_child=_runs.clear)  # The parent process ends these, and the child must not.


class RemoteRun:
    """One such run.

    Its scopes are never current, and stay open, since an event may report a step after its parent ended.
    """

    def __init__(self, integration: str, scope: Scope) -> None:
        self.integration = integration
        self.scope = scope
        self._tools: dict[str, Scope] = {}
        _runs.add(self)

    def start_tool(self, call_id: str, name: str, arguments: object, inside: str | None = None) -> None:
        """Start a tool's span. `inside` is the id of the tool call, such as a sub-agent's, that this one is part of."""
        if call_id not in self._tools:
            tool = Scope("tool", name, integration=self.integration, parent=self._within(inside), input=arguments)
            tool.attributes[TOOL_CALL_ID] = call_id
            self._tools[call_id] = tool

    def end_tool(self, call_id: str, result: object, failure: str | None = None) -> None:
        if tool := self._tools.get(call_id):
            tool.end(result, failure)

    def start_call(
        self, provider: str, wire_format: Format | None = None, inside: str | None = None, start_ns: int | None = None
    ) -> ModelCall | None:
        scope = self._within(inside)
        route = route_for(self.integration, scope.owners)
        return ModelCall(route, provider, wire_format, scope=scope, start_ns=start_ns) if route else None

    def end(self, output: object = None, error: BaseException | str | None = None) -> None:
        for tool in self._tools.values():
            tool.end()
        self.scope.end(output, error)

    def at_exit(self) -> None:
        """The process is ending, perhaps before the run has. A subclass ends here what would otherwise be lost."""

    def _within(self, call_id: str | None) -> Scope:
        return self._tools.get(call_id or "", self.scope)


def end_open_runs() -> None:
    for run in _runs.copy():
        with contained("ending a run"):
            run.at_exit()
