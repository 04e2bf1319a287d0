"""Supplies the core's `store=` destination, and capture for `raindrop run`."""

__lazy_modules__ = ["raindrop_playground.run_notes"]

from pathlib import Path

from raindrop.guard import contained
from raindrop.plugins import hookimpl
from raindrop.records.record import Sink
from raindrop_playground.run_notes import start_notes


@hookimpl
def raindrop_store(path: Path) -> Sink:
    from raindrop_playground.store.sink import sink_for

    return sink_for(path)


def listen(store: str) -> None:
    with contained("starting capture for raindrop run"):
        from raindrop import client

        client.listen(raindrop_store(Path(store)), capture_http=True)
        start_notes()
