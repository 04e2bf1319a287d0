"""What each client session has been told: who its server is, and the pages of its list of tools."""

import weakref
from dataclasses import dataclass, field
from typing import Any

from raindrop.capture.listings import Listing, record_listing
from raindrop.capture.scopes import Scope
from raindrop.capture.wrappers import Invocation, Work
from raindrop.tools.jsonio import Json, encodable

_UNNAMED = "unnamed server"
_MOST_OPEN_LISTS = 8


@dataclass
class _Session:
    server_info: Any = None  # Version 1 of the SDK does not keep it.
    listing: Listing | None = None
    unfinished: dict[str, list[Json]] = field(default_factory=dict)  # by the cursor of the page that comes next
    sent_for: Any = None  # the last page that came from the server, and not from the client's cache


_sessions: weakref.WeakKeyDictionary[Any, _Session] = weakref.WeakKeyDictionary()


def server_of(session: Any) -> tuple[str, str | None]:
    """The name and the version that the server gives."""
    info = getattr(session, "server_info", None) or _state(session).server_info
    if info is None:
        return _UNNAMED, None
    return encodable(info.name) or _UNNAMED, encodable(info.version) or None


def field_of(result: Any, name: str, name_in_version_1: str) -> Any:
    """This avoids `getattr`, since FastMCP makes the old names warn."""
    fields = vars(result)
    return fields.get(name, fields.get(name_in_version_1))


def begin_request(call: Invocation) -> Work | None:
    session, request = call.instance, call["request"]
    request = getattr(request, "root", request)  # Version 1 wraps it.
    if request.method not in ("initialize", "tools/list"):
        return None

    def end(result: Any, error: BaseException | None) -> None:
        if error is not None:
            return
        if request.method == "initialize":
            _state(session).server_info = field_of(result, "server_info", "serverInfo")
        else:
            _state(session).sent_for = result
            _add_page(session, getattr(request.params, "cursor", None), result)

    return Scope().active(), end


def absorbed(call: Invocation, page: Any) -> None:
    """A page that no request fetched is from the client's cache, which holds first pages alone."""
    state = _state(call.instance)
    fetched, state.sent_for = state.sent_for is page, None
    if not fetched:
        _add_page(call.instance, None, page)


def closing(call: Invocation, result: Any) -> None:
    if listing := _state(call.instance).listing:
        listing.connected = False


def _add_page(session: Any, cursor: str | None, result: Any) -> None:
    """Only a list that was read from its first page to its last is recorded: a part would pass for the whole."""
    state = _state(session)
    earlier = state.unfinished.pop(cursor, None) if cursor else []
    if earlier is None:
        return
    page = result.model_dump(mode="json", by_alias=True, exclude_none=True)
    earlier += page["tools"]
    if following := page.get("nextCursor"):
        state.unfinished[following] = earlier
        if len(state.unfinished) > _MOST_OPEN_LISTS:
            del state.unfinished[next(iter(state.unfinished))]
    else:
        state.listing = record_listing(*server_of(session), earlier, replacing=state.listing)


def _state(session: Any) -> _Session:
    return _sessions.setdefault(session, _Session())
