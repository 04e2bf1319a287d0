"""The bodies here are those that the vendor's SDK was seen to send."""

import re
import threading
import uuid
from datetime import datetime, timedelta, timezone
from types import SimpleNamespace

import pytest

import raindrop
from raindrop import Attachment
from raindrop.capture.scopes import open_run
from raindrop_google_adk import create_raindrop_google_adk, get_active_interaction


@pytest.fixture
def key():
    return str(uuid.uuid4())  # queues are shared by key and address, and a port may come round again


@pytest.fixture(autouse=True)
def _connected(collector, key):
    raindrop.init(key, endpoint=collector.url + "/prefix/v1/", project_id="shop")


def test_track_ai(collector, key):
    code = Attachment(type="code", value="print(1)", language="python", role="output")
    event_id = raindrop.track_ai("u7", "chat", None, "m", "Hi", "Hello", "c1", {"plan": "pro"}, attachments=[code])
    assert raindrop.flush()
    (request,) = collector.requests
    assert request.path == "/prefix/v1/events/track"
    assert request.headers["authorization"] == f"Bearer {key}"
    assert request.headers["x-raindrop-project-id"] == "shop"
    (event,) = collector.events
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", event.pop("timestamp"))
    assert event["properties"].pop("$context")["library"]["name"] == "python-sdk"
    assert event == {
        "event_id": str(uuid.UUID(event_id)),
        "user_id": "u7",
        "event": "chat",
        "ai_data": {"model": "m", "input": "Hi", "output": "Hello", "convo_id": "c1"},
        "properties": {"plan": "pro"},
        "attachments": [{"type": "code", "value": "print(1)", "role": "output", "language": "python"}],
    }


def test_track_sends_ten_to_a_request_and_copies_its_arguments(collector):
    properties, moment = {"seen": []}, datetime(2026, 5, 1, 12, tzinfo=timezone(timedelta(hours=2)))
    for number in range(25):
        properties["seen"][:] = [number]
        raindrop.track(7, "click", f"e{number}", moment, properties)
    assert raindrop.flush()
    assert len(collector.requests) == 3
    assert [event["properties"]["seen"] for event in collector.events] == [[number] for number in range(25)]
    first = collector.events[0]
    assert (first["user_id"], first["timestamp"], first["attachments"]) == ("7", "2026-05-01T10:00:00Z", None)
    assert "ai_data" not in first


def test_signals_and_traits(collector):
    raindrop.track_signal("e1", "thumbs", "feedback", "2026-05-01T10:00:00Z", comment="Wrong", sentiment="NEGATIVE")
    raindrop.identify("u7", {"plan": "pro"})
    assert raindrop.flush()
    assert collector.posts("signals/track") == [
        {
            "event_id": "e1",
            "signal_name": "thumbs",
            "timestamp": "2026-05-01T10:00:00Z",
            "properties": {"comment": "Wrong"},
            "attachment_id": None,
            "sentiment": "NEGATIVE",
            "signal_type": "feedback",
        }
    ]
    assert collector.posts("users/identify") == [{"user_id": "u7", "traits": {"plan": "pro"}}]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: raindrop.track_ai("u7", "chat"), "needs input or output"),
        (lambda: raindrop.track(" ", "click"), "needs a user_id"),
        (lambda: raindrop.track("u7", "click", properties={"page": "x" * 2**20}), "over 1 MiB"),
        (lambda: raindrop.track_signal("e1", "thumbs", "feedback"), "needs comment="),
        (lambda: raindrop.track_signal("e1", "fix", "edit"), "needs after="),
        (lambda: raindrop.track_signal("e1", "thumbs", sentiment="good"), "POSITIVE or NEGATIVE"),
        (lambda: raindrop.track_signal(None, "thumbs"), "needs an event_id"),
        (lambda: raindrop.identify("", {}), "needs a user_id"),
        (lambda: raindrop.analytics.default_client().track_ai_partial({"user_id": "u7"}), "needs an event_id"),
    ],
)
def test_bad_input_is_named_and_dropped(collector, caplog, call, cause):
    assert call() is None
    assert raindrop.flush()
    assert collector.requests == []
    assert cause in caplog.text


def test_an_attachment_checks_its_fields():
    with pytest.raises(ValueError, match="not empty"):
        Attachment(type="text", value="")
    with pytest.raises(ValueError, match="'video'"):
        Attachment(type="video", value="x")


def test_any_value_can_be_a_property(collector):
    loop = {}
    loop["self"] = loop
    odd = {"loop": loop, "thing": object(), "nan": float("nan"), "half": "\ud83e", "none": None, 3: {4}}
    raindrop.track_ai("u7", "chat", input=[{"role": "user"}], properties=odd)
    assert raindrop.flush()
    (event,) = collector.events
    del event["properties"]["$context"]
    assert event["ai_data"] == {"input": '[{"role":"user"}]'}
    assert event["properties"] == {"loop": "<dict>", "thing": "<object>", "half": "\ud83e", "none": None, "3": [4]}


def test_an_interaction_is_one_merged_patch_joined_to_its_span(collector):
    turn = raindrop.begin("u7", "support", input="Hi", convo_id="c1", properties={"a": 1})
    turn.set_property("b", 2)
    turn.add_attachments([Attachment(type="text", value="first")])
    turn.add_attachments([{"type": "text", "value": "second"}])
    turn.finish(output="Hello", model="m")
    assert raindrop.flush()
    (span,) = collector.spans
    assert collector.accepted("track_partial")[0].body.startswith(b"{")
    assert collector.events == [
        {
            "event_id": turn.id,
            "user_id": "u7",
            "event": "support",
            "ai_data": {"input": "Hi", "convo_id": "c1", "model": "m", "output": "Hello"},
            "properties": {"trace_id": span.trace_id, "a": 1, "b": 2},
            "attachments": [{"type": "text", "value": "first"}, {"type": "text", "value": "second"}],
            "is_pending": False,
        }
    ]
    assert span.attributes["traceloop.association.properties.event_id"] == turn.id
    assert span.attributes["raindrop.project_id"] == "shop"


def test_a_later_patch_holds_only_what_is_new(collector):
    turn = raindrop.begin(event="support", input="Hi")
    assert raindrop.flush()
    turn.finish(output="Hello")
    assert raindrop.flush()
    first, second = collector.events
    assert (first["is_pending"], first["user_id"]) == (True, "unknown")
    assert second == {"event_id": turn.id, "ai_data": {"output": "Hello"}, "is_pending": False}


def test_an_interaction_too_large_still_finishes(collector, caplog):
    raindrop.begin("u7", "support").finish(output="x" * 2**21, properties={"page": "y" * 2**21})
    assert raindrop.flush()
    (event,) = collector.events
    assert event["is_pending"] is False
    assert event["ai_data"]["output"].endswith("x...[truncated by raindrop]")
    assert "over 1 MiB" in caplog.text


def test_flush_returns_only_after_the_event_has_arrived(collector):
    for number in range(20):
        raindrop.begin("u7", "support", input="Hi").finish(output="Hello")
        assert raindrop.flush()
        assert len(collector.events) == number + 1


def test_open_interactions_cost_no_thread_and_share_a_connection(collector):
    before = threading.active_count()
    turns = [raindrop.begin("u7", "support", input="Hi") for _ in range(200)]
    assert threading.active_count() <= before + 3
    for turn in turns:
        turn.finish(output="Hello")
    assert raindrop.flush()
    assert {event["event_id"] for event in collector.events if not event["is_pending"]} == {turn.id for turn in turns}
    assert len({request.port for request in collector.accepted("track_partial")}) == 1


def test_a_retry_repeats_nothing_and_a_refusal_costs_one_request(collector, caplog):
    collector.script(200, 400, 503)
    raindrop.track("u7", "click")
    raindrop.identify("u7", {})
    raindrop.track_signal("e1", "thumbs")
    assert not raindrop.flush()
    seen = [(request.path.removeprefix("/prefix/v1/"), request.status) for request in collector.requests]
    assert seen == [("events/track", 200), ("users/identify", 400), ("signals/track", 503), ("signals/track", 200)]
    assert "did not accept 1 events: HTTP 400" in caplog.text


def test_scrub_edits_every_text_and_what_it_fails_on_is_left_out(collector, key, contained_errors):
    def scrub(text):
        if "BOOM" in text:
            raise ValueError
        return text.replace("SECRET", "***")

    raindrop.init(key, endpoint=collector.url, scrub=scrub)
    note = Attachment(type="text", value="SECRET", name="SECRET.txt")
    properties = {"nested": [{"a": "SECRET"}], "bad": "BOOM SECRET"}
    raindrop.track_ai("u7", "chat", input="SECRET", output="BOOM SECRET", properties=properties, attachments=[note])
    raindrop.begin("u7", "chat", input="SECRET", attachments=[note]).finish(output="SECRET", properties=properties)
    raindrop.track_signal("e1", "fix", "edit", comment="SECRET", after="SECRET")
    raindrop.identify("u7", {"email": "SECRET"})
    assert raindrop.flush()
    assert len(collector.requests) == 5
    assert not any(b"SECRET" in request.body for request in collector.requests)
    event = collector.events[0]
    assert (event["ai_data"], event["properties"]["nested"]) == ({"input": "***"}, [{"a": "***"}])
    assert "bad" not in event["properties"]
    assert {site for site, _ in contained_errors} == {"scrub"}
    contained_errors.clear()


def test_each_client_sends_under_its_own_key_and_project(collector):
    other = raindrop.Raindrop("other", endpoint=collector.url, project_id="blog")
    other.track("u7", "click")
    assert other.flush()
    (request,) = collector.requests
    assert (request.headers["authorization"], request.headers["x-raindrop-project-id"]) == ("Bearer other", "blog")


def hide(word):
    return lambda text: text.replace(word, "***")


@pytest.mark.parametrize("gate", ["true", "false"])
@pytest.mark.parametrize("own_key", [False, True])
def test_a_factorys_events_pass_its_own_scrub_and_that_of_init(collector, key, monkeypatch, own_key, gate):
    monkeypatch.setenv("TRACELOOP_TRACE_CONTENT", gate)
    raindrop.init(key, endpoint=collector.url, scrub=hide("ALPHA"))
    connection = {"api_key": key + "2", "endpoint": collector.url} if own_key else {}
    rd, text = create_raindrop_google_adk(scrub=hide("BETA"), **connection), "ALPHA BETA"
    run = open_run("google-adk", "desk", rd.binding, input=text)
    with run.active():
        get_active_interaction().set_property("note", text)
        get_active_interaction().add_attachments([Attachment(type="text", value=text)])
    run.close(text)
    rd.identify("u7", {"note": text})
    rd.track_signal("e1", "thumbs", "feedback", comment=text)
    assert rd.flush()
    (event,) = collector.events
    assert (event["properties"]["note"], event["attachments"][0]["value"]) == ("*** ***", "*** ***")
    assert event["ai_data"] == ({"input": "*** ***", "output": "*** ***"} if gate == "true" else {})
    assert collector.posts("users/identify")[0]["traits"] == {"note": "*** ***"}
    assert collector.posts("signals/track")[0]["properties"] == {"comment": "*** ***"}


def test_the_scrub_of_init_covers_another_clients_events_as_it_does_its_spans(collector, key):
    other = raindrop.Raindrop(key + "2", endpoint=collector.url, scrub=hide("BETA"))
    raindrop.init(key, endpoint=collector.url, scrub=hide("ALPHA"))
    other.begin("u7", "chat", input="ALPHA BETA").finish()
    assert other.flush()
    assert collector.events[0]["ai_data"] == {"input": "*** ***"}


@pytest.mark.parametrize("shape", [dict, SimpleNamespace])
def test_track_ai_partial_revises_an_event(collector, key, shape):
    client = raindrop.Raindrop(key, endpoint=collector.url, scrub=hide("SECRET"))
    client.track_ai_partial(shape(event_id="e1", user_id="u7", event="chat", ai_data=shape(input="SECRET")))
    assert client.flush()
    client.track_ai_partial(shape(event_id="e1", ai_data=shape(input=None, output="Hello"), is_pending=False))
    assert client.flush()
    assert collector.events == [
        {"event_id": "e1", "user_id": "u7", "event": "chat", "ai_data": {"input": "***"}, "is_pending": True},
        {"event_id": "e1", "ai_data": {"output": "Hello"}, "is_pending": False},
    ]


def test_finish_names_an_unknown_field_and_still_finishes(collector, caplog):
    turn = raindrop.begin("u7", "chat")
    turn.finish(output="Hello", error="none", event_id="another", is_pending=True)
    assert raindrop.flush()
    (event,) = collector.events
    assert (event["event_id"], event["is_pending"], "error" in event) == (turn.id, False, False)
    assert "the field 'error'" in caplog.text


def test_without_a_write_key_nothing_is_sent_and_the_log_says_why(collector, caplog):
    raindrop.init(endpoint=collector.url)
    assert raindrop.track("u7", "click") is None
    assert raindrop.flush() and collector.requests == []
    assert "without a write key" in caplog.text


@pytest.mark.parametrize("closed", ["init", "factory", "environment"])
def test_with_no_span_the_gate_still_empties_a_runs_event_but_not_what_the_program_states(
    collector, key, monkeypatch, closed
):
    monkeypatch.setenv("TRACELOOP_TRACE_CONTENT", str(closed != "environment"))
    raindrop.init(key, endpoint=collector.url, tracing_enabled=False, capture_content=closed != "init")
    rd = create_raindrop_google_adk(capture_content=closed != "factory")
    run = open_run("google-adk", "desk", rd.binding, input="Hi")
    run.note({"plans": ["pro"]})
    run.close("Hello")
    assert rd.flush()
    (event,) = collector.events
    assert (event["ai_data"], event["properties"]["plans"], collector.spans) == ({}, ["pro"], [])


def test_a_closed_gate_keeps_the_scrub_of_an_enclosing_client(collector, key, monkeypatch):
    monkeypatch.setenv("TRACELOOP_TRACE_CONTENT", "false")
    rd = create_raindrop_google_adk(api_key=key, endpoint=collector.url)
    with raindrop.Raindrop(endpoint=collector.url, auto_instrument=False, scrub=hide("SECRET")).as_current():
        run = open_run("google-adk", "desk", rd.binding)
        run.note({"note": "a SECRET"})
        run.close()
    assert rd.flush()
    assert collector.events[0]["properties"]["note"] == "a ***"
