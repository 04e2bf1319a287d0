"""Delivering events, signals and user traits to Raindrop."""

import functools
import weakref
from collections.abc import Iterable

import msgspec

from raindrop.export.batch import Batcher
from raindrop.export.failures import Refused, TooLarge
from raindrop.export.http import Connection, account_headers, base_address
from raindrop.export.pending import Weight
from raindrop.tools.jsonio import Json, encode

EVENTS = "events/track"
REVISIONS = "events/track_partial"
SIGNALS = "signals/track"
TRAITS = "users/identify"
MAX_EVENT_BYTES = 1 << 20
_MESSAGES_PER_REQUEST = 10


class Message(msgspec.Struct):
    path: str
    body: Json
    size: int
    answered: bool = False  # A batch takes several requests, and a retry must not repeat those that got an answer.
    refusal: str | None = None


# A queue lives while a client uses it or its thread runs, so a program with a key for each customer does not grow.
_queues: weakref.WeakValueDictionary[tuple[str | None, ...], Batcher[Message]] = weakref.WeakValueDictionary()


def queue_for(api_key: str, endpoint: str | None, project_id: str | None) -> Batcher[Message]:
    """Clients of one project share a queue, which keeps an event's revisions in order."""
    key = (api_key, endpoint, project_id)
    if queue := _queues.get(key):
        return queue
    headers = {"content-type": "application/json", **account_headers(api_key, project_id)}
    connection = Connection(base_address(endpoint), headers, timeout=15)
    deliver = functools.partial(_deliver, connection)
    return _queues.setdefault(key, Batcher(deliver, weigh=_weigh, name=connection.name, noun="events", delay=2))


def _weigh(message: Message) -> Weight:
    return message.size + 1000, None


def _deliver(connection: Connection, batch: list[Message]) -> None:
    for group in _requests(message for message in batch if not message.answered):
        path = group[0].path
        bodies = [message.body for message in group]
        refusal = None
        try:
            connection.post(encode(functools.reduce(_merge, bodies) if path == REVISIONS else bodies), path)
        except TooLarge:
            raise
        except Refused as error:
            refusal = str(error)
        for message in group:
            message.answered = True
            message.refusal = refusal
    if refusals := [message.refusal for message in batch if message.refusal]:
        raise Refused(refusals[0], len(refusals))


def _requests(messages: Iterable[Message]) -> list[list[Message]]:
    """Group the messages into requests, each with up to ten of one kind or with the revisions of one event.

    Signals go last, so that the events that they refer to have arrived.
    """
    groups: list[list[Message]] = []
    filling: dict[tuple[str, str], tuple[list[Message], int]] = {}
    for message in messages:
        revision = message.path == REVISIONS
        key = (message.path, message.body["event_id"] if revision else "")
        group, size = filling.get(key, ([], 0))
        if not group or size + message.size > MAX_EVENT_BYTES or (not revision and len(group) == _MESSAGES_PER_REQUEST):
            group = []
            size = 0
            groups.append(group)
        group.append(message)
        filling[key] = (group, size + message.size)
    return sorted(groups, key=lambda group: group[0].path == SIGNALS)


def _merge(old: Json, new: Json) -> Json:
    merged = {**old, **new}
    for key in old.keys() & new.keys() & {"ai_data", "properties", "attachments"}:
        merged[key] = old[key] + new[key] if key == "attachments" else old[key] | new[key]
    return merged
