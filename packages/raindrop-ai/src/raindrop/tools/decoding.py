"""Turn a file's bytes into values. It may be JSON, JSON Lines, a saved event stream or YAML."""

import json
import re
from typing import Any, NoReturn

from raindrop.tools.jsonio import MAX_DEPTH
from raindrop.tools.model import ToolError

MAX_BYTES = 128 * 2**20
MAX_YAML_BYTES = 4 * 2**20  # its parser is several hundred times slower
_MAX_YAML_VALUES = 2_000_000  # once aliases are expanded

_NEXT_VALUE = re.compile(r"\S")


def decode(data: bytes) -> list[Any]:
    """The file's values: one for each line, event or document."""
    if len(data) > MAX_BYTES:
        raise ToolError(f"the file is larger than {MAX_BYTES // 2**20} MiB")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ToolError(f"line {line} is not valid {error.encoding.upper()}; save the file as UTF-8") from None
    try:
        if re.match(r'\s*([\[{"/]|$|null\s*$)', text):
            values = _json_values(text)
        elif re.search(r'^data: ?(\{\s*("|$)|\[\s*\{\s*")', text, re.MULTILINE):
            values = _json_values(_event_data(text))
        else:
            values = _yaml_values(text)
    except RecursionError:
        raise ToolError(f"the file is nested deeper than {MAX_DEPTH} levels") from None
    if not values:
        raise ToolError("the file is empty; write [] for no tools")
    return values


def _json_values(text: str) -> list[Any]:
    def refuse(constant: str) -> NoReturn:
        outside_strings = (match for match in re.finditer(r'"(?:[^"\\]|\\.)*+"|(NaN|-?Infinity)', text) if match[1])
        raise json.JSONDecodeError("Not a JSON number", text, next(outside_strings).start())

    decode_at = json.JSONDecoder(parse_constant=refuse).raw_decode
    values, end = [], 0
    try:
        while start := _NEXT_VALUE.search(text, end):
            value, end = decode_at(text, start.start())
            values.append(value)
    except json.JSONDecodeError as error:
        found = error.doc[error.pos : error.pos + 20].partition("\n")[0].rstrip()
        cause = error.msg + (f" (found {found!r})" if found else "")
        raise ToolError(f"invalid JSON at line {error.lineno}, column {error.colno}: {cause}") from None
    except ValueError as error:
        raise ToolError(f"invalid JSON: {error}") from None
    return values


def _event_data(text: str) -> str:
    """The JSON of a stream of server-sent events. All else is blanked, so an error keeps its line and column."""
    lines = []
    is_json = None  # whether the present event holds JSON; None until its first data
    for line in re.split("\r\n|\r|\n", text):
        data = line.removeprefix("data:")
        if not line.strip():
            is_json = None
        elif data != line and is_json is None:
            is_json = bool(re.match(r"\s*(\[\s*)?\{", data))
        lines.append(data.rjust(len(line)) if is_json and data != line else "")
    return "\n".join(lines)


def _yaml_values(text: str) -> list[Any]:
    """This is YAML 1.2, in which `on` and `no` are words. A date stays text, as it would be in JSON."""
    # Imported here so that a JSON file does not wait for it.
    from ruamel.yaml import YAML
    from ruamel.yaml.constructor import SafeConstructor
    from ruamel.yaml.error import YAMLError

    class Constructor(SafeConstructor):
        yaml_constructors = SafeConstructor.yaml_constructors | {
            "tag:yaml.org,2002:timestamp": SafeConstructor.construct_yaml_str,
            "tag:yaml.org,2002:value": SafeConstructor.construct_yaml_str,  # a bare =
        }

    if len(text) > MAX_YAML_BYTES:
        raise ToolError(f"the file does not begin as JSON does, and YAML is read up to {MAX_YAML_BYTES // 2**20} MiB")
    reader = YAML(typ="safe", pure=True)
    reader.Constructor = Constructor
    try:
        values = [value for value in reader.load_all(text) if value is not None]
    except (YAMLError, ValueError, TypeError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
        where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise ToolError(f"neither JSON nor valid YAML{where}: {problem or str(error).splitlines()[0]}") from None
    if not all(isinstance(value, dict | list) for value in values):
        raise ToolError(f"the file is neither JSON nor YAML that holds tools: it begins {text.strip()[:30]!r}")
    if _expanded_size(values, {}) > _MAX_YAML_VALUES:
        raise ToolError(f"its aliases expand to more than {_MAX_YAML_VALUES:,} values")
    return values


def _expanded_size(value: Any, sizes: dict[int, int]) -> int:
    """An alias shares its value, so a small file can stand for a huge one. Long text counts as many values."""
    if not isinstance(value, dict | list):
        return 1 + (len(value) // 64 if isinstance(value, str) else 0)
    if id(value) not in sizes:
        members = [*value, *value.values()] if isinstance(value, dict) else value
        sizes[id(value)] = 1 + sum(_expanded_size(member, sizes) for member in members)
    return sizes[id(value)]
