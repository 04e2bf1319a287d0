"""A list of tools that a user names by a file or by a call's id."""

import os
import re

from raindrop import tools
from raindrop.formats import get_format
from raindrop.tools import files
from raindrop.tools.envelopes import ChangedListError
from raindrop.tools.jsonio import dumps
from raindrop.tools.model import Unknown
from raindrop.tools.parsing import Parsed


def is_call_id(name: str) -> bool:
    """A file of that name comes first."""
    return not os.path.exists(name) and bool(re.fullmatch(r"last|[0-9a-fA-F]+(:[0-9a-fA-F]+)?", name))


def load_file(path: str) -> Parsed:
    try:
        return load_tools(files.read(path), None)
    except tools.ToolError as error:
        raise tools.ToolError(f"{path}: {error}") from None


def load_tools(data: bytes, shape: str | None) -> Parsed:
    """A request body may change its tools within its messages, and then only its wire format can tell the list."""
    try:
        return tools.load(data, shape)
    except ChangedListError as error:
        offered = get_format(error.format).read_request(dumps(error.body).encode()).tools
        if isinstance(offered, Unknown):
            raise tools.ToolError(f"the body does not show its tools ({offered.reason})") from None
        found = tools.parse(offered.tools)
        found.origins = dict.fromkeys(found.origins, error.dialect)
        found.choice, found.request = tools.parse_choice(error.body), error.body
        return found


def doubt_about_file(label: str, found: Parsed) -> str | None:
    return f"{label} is one page of a longer list: it has a nextCursor" if found.partial else None
