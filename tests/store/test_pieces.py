"""What is resent is stored once, and everything comes back byte for byte."""

import base64
import json
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raindrop_playground import open_store
from raindrop_playground.store import pieces, schema
from support.data import exchanges, needs_data
from support.stores import call, conversation, function, said, step


def stored(store):
    """The bytes of all pieces, uncompressed."""
    with closing(sqlite3.connect(store.location)) as db:
        return b"".join(pieces.unpack(data) for (data,) in db.execute("SELECT data FROM pieces"))


def test_a_conversation_takes_room_in_proportion_to_its_length(tmp_path):
    sizes = []
    for calls in (200, 400):
        store = open_store(tmp_path / f"{calls}.db")
        store.write(records := list(conversation(calls)))
        assert store.record("last") == records[-1]
        sizes.append(Path(store.location).stat().st_size)
    assert sizes[0] < 3_000_000
    assert sizes[1] < 2.3 * sizes[0]


def test_an_image_is_stored_once_for_all_messages_and_bodies(store):
    image = base64.b64encode(random.Random(1).randbytes(30_000)).decode()
    records = []
    for question in ("What is this?", "And now?"):
        content = [{"type": "text", "text": question}, {"image_url": {"url": f"data:image/png;base64,{image}"}}]
        message = {"role": "user", "parts": [*said(question)["parts"], {"type": "blob", "content": image}]}
        body = json.dumps({"messages": [{"role": "user", "content": content}]}).encode()
        records.append(step([message], said("A cat.", "assistant"), body=body))
    store.write(records)
    assert [store.record(f"{record.span_id:x}") for record in records] == records
    assert stored(store).count(image.encode()) == 1


@pytest.mark.parametrize(
    "shape",
    [
        lambda tools: {"tools": tools},
        lambda tools: {"functions": tools},
        lambda tools: {"toolConfig": {"tools": tools}},
        lambda tools: {"tools": [{"functionDeclarations": tools}], "toolConfig": {"functionCallingConfig": {}}},
    ],
)
def test_each_tool_is_stored_once_inside_bodies_too(store, shape):
    records, filler = [], {f"field {number}": "text" for number in range(150)}
    for names in ("ab", "ab", "ba", "bc"):
        body = json.dumps(shape([{"description": f"on the wire {name}", **filler} for name in names])).encode()
        records.append(call([function(name, description=f"recorded {name}") for name in names], body=body))
    store.write(records)
    assert [store.record(f"{record.span_id:x}") for record in records] == records
    assert [stored(store).count(text) for text in (b"on the wire b", b"recorded b")] == [1, 1]
    with closing(sqlite3.connect(store.location)) as db:
        hashes = [each for (each,) in db.execute("SELECT wire_tools FROM calls ORDER BY span")]
    assert [hashes.index(each) for each in hashes] == [0, 0, 2, 3]


@needs_data
def test_recorded_bodies_come_back_byte_for_byte(store):
    records = [call(body=json.dumps(exchange["request"]).encode()) for exchange in exchanges()]
    store.write(records)
    assert [store.record(f"{record.span_id:x}").body for record in records] == [record.body for record in records]


TEXTS = st.builds(str.__mul__, st.text('a"\\[\0é', max_size=3), st.sampled_from([1, 40, 300, 3000]))
VALUES = st.recursive(
    st.none() | TEXTS,
    lambda inner: st.builds(list.__mul__, st.lists(inner), st.sampled_from([1, 17])) | st.dictionaries(TEXTS, inner),
    max_leaves=5,
)
JSON = st.builds(json.dumps, VALUES, indent=st.none() | st.just(1)).map(str.encode)
REPEATED_KEYS = st.builds(lambda a, b, c: b'{"a":%b,"b":%b,"a":%b}' % (a, b, c), JSON, JSON, JSON)


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(JSON | REPEATED_KEYS | st.binary() | st.builds(lambda text, end: text[:-end], JSON, st.integers(1, 9)))
def test_any_bytes_can_be_put_together_again(data):
    with closing(sqlite3.connect(":memory:")) as db:
        schema.create_tables(db)
        key = pieces.save(db, [pieces.Piece(data)])[pieces.digest(data)]
        assert pieces.load(db, [key]) == {key: data}
