"""Find one MCP server in the files that editors and agents keep their servers in."""

__lazy_modules__ = ["dotenv", "json5"]

import json
import os
import re
from pathlib import Path
from typing import Any

import dotenv
import json5
import msgspec

from raindrop.tools import ToolError
from raindrop.tools.credentials import redact_url
from raindrop.tools.jsonio import Json, objects
from raindrop_playground.text.terminal import notice

DEFAULT_FILES = (".mcp.json", ".cursor/mcp.json", ".vscode/mcp.json")
_MAX_BYTES = 32 * 2**20  # Claude Code keeps its history in the same file
_MAX_COMMENTED_BYTES = 2**18  # json5 reads about 50 KB a second


class Server(msgspec.Struct, kw_only=True):
    """How to reach a server. Only `label` may be shown: any other field can hold a secret."""

    label: str
    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    old_transport: bool = False  # HTTP with server-sent events, which Streamable HTTP replaced
    filled_in: list[str] = []  # the values of the variables that the entry uses


type _Scalar = str | int | float | bool | None


class _Entry(msgspec.Struct, rename="camel"):
    type: str | None = None
    command: str | None = None
    args: list[_Scalar] | None = None
    env: dict[str, _Scalar] | None = None
    env_file: str | None = None
    cwd: str | None = None
    url: str | None = None
    server_url: str | None = None  # Windsurf's name for `url`
    http_url: str | None = None  # Gemini CLI's
    headers: dict[str, _Scalar] | None = None


def find_server(name: str, config: str | None) -> Server:
    """The server at a URL, or the entry with this name in `config` or else in the first default file that has it."""
    if re.match("https?://", name, re.IGNORECASE):
        return Server(label=redact_url(name), url=name, old_transport=_ends_in_sse(name))
    paths = [Path(config)] if config else [path for path in map(Path, DEFAULT_FILES) if path.exists()]
    if not paths:
        raise ToolError(f"this folder has none of {', '.join(DEFAULT_FILES)}; name a file with --mcp-config")
    others: list[str] = []
    for path in paths:
        settings = _read(path)
        entries = _entries(settings)
        if name in entries:
            return _server(name, entries[name], path, settings)
        others += entries
    known = f"choose from {', '.join(dict.fromkeys(others))}" if others else "no server is listed there"
    raise ToolError(f"no MCP server named {name!r} in {', '.join(map(str, paths))}; {known}")


def _read(path: Path) -> Json:
    with path.open("rb") as file:
        data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise ToolError(f"{path} is larger than {_MAX_BYTES // 2**20} MiB")
    try:
        text = data.decode(json.detect_encoding(data))
        settings = _parse(text)
    except UnicodeDecodeError:
        raise ToolError(f"{path} is not valid UTF-8; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        # Only the place is told, since the parser's message quotes the file.
        line = re.search(r"(?:<string>:|line )(\d+)", str(error))
        raise ToolError(f"{path} is not valid JSON" + (f", at line {line[1]}" if line else "")) from None
    if not isinstance(settings, dict):
        raise ToolError(f"{path} should hold an object with mcpServers or servers")
    return settings


def _parse(text: str) -> Any:
    """VS Code and Cursor allow comments and trailing commas. The parser for those is too slow for every file."""
    try:
        return json.loads(text)
    except ValueError:
        if len(text) > _MAX_COMMENTED_BYTES:
            raise
        return json5.loads(text)


def _entries(settings: Json) -> Json:
    def inside(holder: Any, *keys: str) -> Json:
        for key in keys:
            holder = holder.get(key) if isinstance(holder, dict) else None
        return holder if isinstance(holder, dict) else {}

    wrapped = (
        inside(settings, "mcp", "servers")  # VS Code's settings.json
        | inside(settings, "servers")
        | inside(settings, "mcpServers")
        | inside(settings, "projects", Path.cwd().as_posix(), "mcpServers")  # ~/.claude.json
    )
    # A Claude Code plugin's file has its entries at the top.
    return wrapped or {name: settings[name] for name in settings if inside(settings, name).keys() & {"command", "url"}}


def _server(name: str, written: Any, path: Path, settings: Json) -> Server:
    label = f"{name} in {path}"
    try:
        entry = msgspec.convert(written, _Entry)
    except msgspec.ValidationError as error:  # Its message names types and keys, never a value.
        raise ToolError(f"{label}: {error}") from None
    variables = _Variables(label, _workspace(path), objects(settings.get("inputs")))
    fill = variables.fill

    def filled(values: dict[str, _Scalar] | None) -> dict[str, str]:
        return {key: fill(value) for key, value in (values or {}).items() if value is not None}

    url = entry.url or entry.server_url or entry.http_url
    if url and not (entry.command and entry.type in (None, "stdio")):
        url = fill(url).strip()
        if not re.match("https?://", url, re.IGNORECASE):
            raise ToolError(f"{label}: its url must begin with http:// or https://")
        old_transport = entry.type.lower() == "sse" if entry.type else _ends_in_sse(url)
        headers = {key: value.strip() for key, value in filled(entry.headers).items()}
        return Server(label=label, url=url, headers=headers, old_transport=old_transport, filled_in=variables.values)
    if not entry.command:
        raise ToolError(f"{label} has neither a command nor a url")
    env = filled(entry.env)
    if entry.env_file:
        with (variables.workspace / fill(entry.env_file)).open(encoding="utf-8-sig", errors="replace") as file:
            env = {key: value or "" for key, value in dotenv.dotenv_values(stream=file).items()} | env
    return Server(
        label=label,
        command=os.path.expanduser(fill(entry.command)),
        args=[fill(argument) for argument in entry.args or ()],
        env=env,
        cwd=str(variables.workspace / os.path.expanduser(fill(entry.cwd or ""))),
        filled_in=variables.values,
    )


def _ends_in_sse(url: str) -> bool:
    return url.partition("?")[0].rstrip("/").endswith("/sse")


def _workspace(path: Path) -> Path:
    """The project that a file belongs to. One that serves every project stands for the current folder."""
    folder = path.absolute().parent
    if folder.name in (".cursor", ".vscode") and folder.parent != Path.home():
        return folder.parent
    return folder if path.name == ".mcp.json" else Path.cwd()


class _Variables:
    """The `${...}` forms of Claude Code, Cursor and VS Code."""

    def __init__(self, label: str, workspace: Path, inputs: list[Json]) -> None:
        self.label, self.workspace = label, workspace
        self.defaults = {str(each.get("id")): each.get("default") for each in inputs}
        self.values: list[str] = []
        self.fixed = {
            "workspaceFolder": str(workspace),
            "workspaceFolderBasename": workspace.name,
            "userHome": str(Path.home()),
            "pathSeparator": os.sep,
            "/": os.sep,
        }

    def fill(self, value: _Scalar) -> str:
        return re.sub(r"\$\{([^{}]+)\}", self._value, value) if isinstance(value, str) else json.dumps(value)

    def _value(self, match: re.Match[str]) -> str:
        name, has_default, default = match[1].partition(":-")
        if name in self.fixed:
            return self.fixed[name]
        if name.startswith("input:"):
            value = self._input(name.removeprefix("input:"))
        elif has_default:
            value = os.environ.get(name.removeprefix("env:")) or default
        elif name.removeprefix("env:") in os.environ:
            value = os.environ[name.removeprefix("env:")]
        else:  # Many servers list their tools without a working key, so this is no reason to stop.
            notice(f"{self.label} uses {match[0]}, which is not set")
            value = "" if name.startswith("env:") else match[0]
        self.values.append(value)
        return value

    def _input(self, id: str) -> str:
        """VS Code would ask for this value. We take it from the environment."""
        variable = re.sub(r"\W", "_", id).upper()
        value = os.environ.get(variable, self.defaults.get(id))
        if value is None:
            raise ToolError(f"{self.label} asks for the input {id!r}; give it in the environment variable {variable}")
        return str(value)
