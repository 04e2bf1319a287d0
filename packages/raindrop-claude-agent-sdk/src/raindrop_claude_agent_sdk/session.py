"""One CLI process: its messages give the runs and the tool spans, and its body log the model spans."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

import anyio

from raindrop.capture import scopes
from raindrop.capture.bindings import Binding
from raindrop.capture.models import Request, Response, Unknown, get_format
from raindrop.capture.remote import RemoteRun
from raindrop.capture.scopes import Privacy, open_run
from raindrop.tools.jsonio import Json, dumps, loads
from raindrop_claude_agent_sdk.bodies import VARIABLE, BodyLog, Logged

_KEY_VARIABLES = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "ANTHROPIC_FOUNDRY_API_KEY",
)
# These switch the CLI to a cloud's service. Its log of a request does not say where that went.
_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": "aws.bedrock",
    "CLAUDE_CODE_USE_MANTLE": "aws.bedrock",
    "CLAUDE_CODE_USE_FOUNDRY": "azure.ai.inference",
    "CLAUDE_CODE_USE_VERTEX": "gcp.vertex_ai",
}

LOG_SECONDS = 1.0
"""How long a turn's result waits for the CLI's log.

The CLI writes that just after it reports a call, within a few ms.
"""


@dataclass
class _Answer:
    """One model response, which arrives as a message for each block."""

    message: Json
    # This is the id of the tool call whose sub-agent gave the answer, if one did.
    inside: str | None
    start_ns: int
    end_ns: int = field(default_factory=time.time_ns)


class Session:
    def __init__(
        self, integration: str, binding: Binding | None, privacy: Privacy, environment: Mapping[str, str]
    ) -> None:
        self._integration = integration
        self._binding = binding
        self._log = BodyLog.open(environment) if privacy.tools and privacy.messages else None
        self.environment = {VARIABLE: f"file:{self._log.folder}"} if self._log else {}
        settings = {**os.environ, **environment}
        self._keys = tuple(key for name in _KEY_VARIABLES if (key := settings.get(name, "").strip()))
        switched_on = (name for name in _CLOUDS if settings.get(name, "").lower() in ("1", "true", "yes", "on"))
        self._provider = next((_CLOUDS[name] for name in switched_on), "anthropic")
        self._run: RemoteRun | None = None
        # This is the latest run, kept after its end for the calls that are logged late.
        self._latest_run: RemoteRun | None = None
        self._answers: dict[str, _Answer] = {}  # These are not recorded yet, and are keyed by message id.
        # These are the prompts that this turn's tool calls gave to sub-agents, by the id of the call.
        self._prompts: dict[str, bytes] = {}
        self._id: str | None = None
        self._idle_ns = time.time_ns()

    def sent(self, line: str) -> None:
        """Called with each line that the program writes to the CLI. A user's message begins a run."""
        if self._run is None and (message := loads(line)).get("type") == "user":
            self._begin(message["message"]["content"])

    async def received(self, message: Json) -> None:
        """Called with each message from the CLI, before the program sees it."""
        kind = message.get("type")
        inside = message.get("parent_tool_use_id")
        self._id = message.get("session_id") or self._id
        if kind == "assistant":
            self._add_to_answer(self._run or self._begin(), message["message"], inside)
        elif kind == "user" and self._run and isinstance(blocks := message["message"]["content"], list):
            self._idle_ns = time.time_ns()
            for block in (block for block in blocks if block.get("type") == "tool_result"):
                result = block.get("content")
                self._run.end_tool(block["tool_use_id"], result, str(result) if block.get("is_error") else None)
        if kind in ("assistant", "user", "result"):
            self._record_logged()
        if kind == "result":
            deadline = time.monotonic() + LOG_SECONDS
            while self._log and self._answers and time.monotonic() < deadline:
                await anyio.sleep(0.002)
                self._record_logged()
            failure = str(message.get("result") or message.get("subtype")) if message.get("is_error") else None
            self._end(None if failure else message.get("result"), failure, unanswered=failure is not None)

    def close(self, error: BaseException | None = None) -> None:
        try:
            self._record_logged(last=True)
            self._end(None, error, unanswered=True)
        finally:
            if self._log:
                self._log.remove()

    def _begin(self, prompt: object = None) -> RemoteRun:
        # Without a prompt the agent has gone on by itself, and the task that reads for it has no turn's context.
        parent = self._latest_run.scope.parent if prompt is None and self._latest_run else scopes.current()
        scope = open_run(self._integration, "claude", self._binding, input=prompt, session_id=self._id, parent=parent)
        scope.keep_out(self._keys)
        self._run = self._latest_run = RemoteRun(self._integration, scope)
        self._prompts = {}
        self._idle_ns = time.time_ns()
        return self._run

    def _add_to_answer(self, run: RemoteRun, message: Json, inside: str | None) -> None:
        """Take in one block of a model's answer, and start a span if it calls a tool."""
        if message.get("model") == "<synthetic>":  # The CLI wrote this itself, to report an error.
            return
        for block in message["content"]:
            if block.get("type") == "tool_use":
                run.start_tool(block["id"], block["name"], block.get("input"), inside)
                if isinstance(prompt := block["input"].get("prompt"), str):
                    # It is kept as it would stand inside a JSON string, so that it can be found in a request's bytes.
                    self._prompts[block["id"]] = dumps(prompt)[1:-1].encode()
        answer = self._answers.setdefault(message["id"], _Answer({"content": []}, inside, self._idle_ns))
        answer.message = {**message, "content": [*answer.message["content"], *message["content"]]}
        answer.end_ns = time.time_ns()

    def _record_logged(self, *, last: bool = False) -> None:
        """Make a span for each call that the log has paired with its response."""
        if not self._log:
            return
        self._log.collect(last=last)
        waiting = self._log.answered
        self._log.answered = []
        for entry, request, response in waiting:
            if self._id and entry.get("session_id") != self._id and not self._log.ours:
                continue  # It is another session's, in a folder that the program chose.
            answer = self._answers.get(entry["message_id"])
            inside = answer.inside if answer else self._delegating_call(entry, request)
            if answer is None and inside is None and self._run and not last:
                # It is put back until its messages say which agent made the call.
                self._log.answered.append((entry, request, response))
                continue
            if not response or response.get("id") != entry["message_id"]:
                response = answer.message if answer else None
            end_ns = int(datetime.fromisoformat(entry["timestamp"]).timestamp() * 1e9)
            self._record(request, response, inside, request.start_ns, end_ns)
            self._answers.pop(entry["message_id"], None)

    def _delegating_call(self, entry: Json, request: Logged) -> str | None:
        """The id of the tool call that started the sub-agent which made this request, if one did.

        The CLI does not forward a sub-agent's last answer, so the request is matched by the prompt that it was given.
        """
        if not str(entry.get("query_source")).startswith("agent"):
            return None
        given = (call_id for call_id, prompt in reversed(self._prompts.items()) if prompt in request.body)
        return next(given, None)

    def _end(self, output: object, error: BaseException | str | None, *, unanswered: bool) -> None:
        """End the run, and record the calls that were never paired.

        `unanswered` says that it failed or was cut short.
        """
        run = self._run
        self._run = None
        self._record_logged(last=True)
        # Requests with the same bytes are attempts at one call.
        requests = list({each.body: each for each in self._log.requests.values()}.values()) if self._log else []
        for answer in self._answers.values():  # These were cut short, or never logged.
            request = requests.pop() if unanswered and len(requests) == len(self._answers) == 1 else None
            self._record(request, answer.message, answer.inside, answer.start_ns, answer.end_ns)
        self._answers = {}
        if self._log and unanswered:
            self._log.requests = {}
            for request in requests:
                self._record(request, None, None, request.start_ns, time.time_ns(), error)
        if run:
            run.scope.note({"claude.session_id": self._id})
            run.end(output, error)

    def _record(
        self,
        request: Logged | None,
        response: Json | None,
        inside: str | None,
        start_ns: int,
        end_ns: int,
        error: object = None,
    ) -> None:
        wire_format = get_format("anthropic")
        call = self._latest_run.start_call(self._provider, wire_format, inside, start_ns) if self._latest_run else None
        if call is None:
            return
        call.keep_out(self._keys)
        if request:
            call.sending(request.body, "/v1/messages")
        else:
            call.request = Request(tools=Unknown("claude_agent_sdk.request_not_logged"))
        if response:
            call.finish(dumps(response).encode(), end_ns=max(start_ns, end_ns))
        else:
            call.end(Response(complete=False, error=("error", str(error)) if error else None), end_ns=end_ns)
