"""Finished spans made by hand, for tests of destinations."""

import itertools

from raindrop.records.record import SpanRecord
from raindrop.tools.model import Tool, ToolList

_ids = itertools.count(1)


def tool_list(count=1, name="f", description="Does a thing"):
    return ToolList(Tool(type="function", name=f"{name}{n}", description=description) for n in range(count))


def record(name="chat m", attributes=None, **fields):
    defaults = {"trace_id": 0xABC, "span_id": next(_ids), "start_ns": 1000, "end_ns": 2000}
    return SpanRecord(name=name, attributes=attributes or {}, **{**defaults, **fields})
