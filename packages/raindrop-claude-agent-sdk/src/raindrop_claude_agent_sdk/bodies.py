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
    body: bytes
    start_ns: int


class BodyLog:
    """A folder of `*.request.json` and `*.response.json`, and an index that pairs them once a call has succeeded."""

    def __init__(self, folder: Path, remove: Callable[[], None] | None = None) -> None:
        self.folder, self.ours = folder, remove is not None
        self.remove = weakref.finalize(self, remove or (lambda: None))
        self.requests: dict[str, Logged] = {}  # not yet paired, by file name
        self.answered: list[tuple[Json, Logged, Json | None]] = []  # the index's entry, the request, the response
        self._entries: list[Json] = []
        self._index = folder / "index.jsonl"
        self._offset = self._index.stat().st_size if self._index.exists() else 0

    @classmethod
    def open(cls, environment: Mapping[str, str]) -> BodyLog | None:
        """A private folder, unless the program has a setting of its own."""
        setting = environment.get(VARIABLE, os.environ.get(VARIABLE))
        if setting:
            return cls(Path(setting.removeprefix("file:"))) if setting.startswith("file:") else None
        return cls(*folders.create())

    def collect(self, *, last: bool) -> None:
        """Move what has been written into memory. A response may be written after its entry, so that waits for it."""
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
                    body.pop("betas", None)  # sent as a header
                    self.requests[name] = Logged(dumps(body).encode(), start_ns)
        for entry in [entry for entry in self._entries if entry["request_file"] in self.requests]:
            response = self._take(self.folder / Path(entry["response_file"]).name)
            if response is None and not last:
                continue
            self._entries.remove(entry)
            request = self.requests.pop(entry["request_file"])
            self.answered.append((entry, request, response))
            waiting = {each["request_file"] for each in self._entries}  # any other with these bytes was a retry
            self.requests = {
                name: each for name, each in self.requests.items() if name in waiting or each.body != request.body
            }

    def _take(self, path: Path) -> Json | None:
        try:
            content: Json = loads(path.read_bytes())
        except OSError, ValueError:
            return None  # still being written
        if self.ours:
            path.unlink()
        return content
