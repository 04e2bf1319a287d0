"""The request and response bodies that the CLI logs when asked: the only place where its model's tools can be seen."""

import os
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from raindrop.tools.jsonio import Json, dumps, loads
from raindrop_claude_agent_sdk import folders

VARIABLE = "OTEL_LOG_RAW_API_BODIES"


@dataclass
class Logged:
    """One request that the CLI has logged."""

    body: bytes
    start_ns: int


class BodyLog:
    """A folder of `*.request.json` and `*.response.json`, and an index that pairs them once a call has succeeded."""

    def __init__(self, folder: Path, remove: Callable[[], None] | None = None) -> None:
        self.folder = folder
        self.ours = remove is not None
        self.remove = weakref.finalize(self, remove or (lambda: None))
        self.requests: dict[str, Logged] = {}  # These have no response yet, and are keyed by file name.
        # Each has the index's entry, the request and the response.
        self.answered: list[tuple[Json, Logged, Json | None]] = []
        self._entries: list[Json] = []
        self._index = folder / "index.jsonl"
        self._offset = self._index.stat().st_size if self._index.exists() else 0

    @classmethod
    def open(cls, environment: Mapping[str, str]) -> BodyLog | None:
        """Open a private folder, or the one that the program's own setting names.

        None if that setting names no folder.
        """
        setting = environment.get(VARIABLE, os.environ.get(VARIABLE))
        if setting:
            return cls(Path(setting.removeprefix("file:"))) if setting.startswith("file:") else None
        return cls(*folders.create())

    def collect(self, *, last: bool) -> None:
        """Read what has been written.

        An entry of the index waits for its response file, unless this is the `last` look.
        """
        if self._index.exists():
            with self._index.open("rb") as index:
                index.seek(self._offset)
                lines = [line for line in index if line.endswith(b"\n")]
            self._offset += sum(map(len, lines))
            self._entries += map(loads, lines)
        names = {entry["request_file"] for entry in self._entries}
        for name in names | {path.name for path in self.folder.glob("*.request.json") if self.ours}:
            path = self.folder / Path(name).name
            if name not in self.requests and path.exists():
                start_ns = path.stat().st_mtime_ns
                if (body := self._take(path)) is not None:
                    body.pop("betas", None)  # The CLI logs these in the body, but sends them as a header.
                    self.requests[name] = Logged(dumps(body).encode(), start_ns)
        for entry in [entry for entry in self._entries if entry["request_file"] in self.requests]:
            response = self._take(self.folder / Path(entry["response_file"]).name)
            if response is None and not last:
                continue
            self._entries.remove(entry)
            request = self.requests.pop(entry["request_file"])
            self.answered.append((entry, request, response))
            # Any other request with the same bytes, and with no entry of its own, was an earlier attempt at this one.
            waiting = {each["request_file"] for each in self._entries}
            self.requests = {
                name: each for name, each in self.requests.items() if name in waiting or each.body != request.body
            }

    def _take(self, path: Path) -> Json | None:
        """Read a file of the log, and delete it if the folder is ours."""
        try:
            content: Json = loads(path.read_bytes())
        except OSError, ValueError:
            return None  # The CLI is still writing it.
        if self.ours:
            path.unlink()
        return content
