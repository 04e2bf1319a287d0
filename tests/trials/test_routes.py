"""A playground's edit, tried on similar calls through the Query API."""

import threading
import time

import msgspec
import pytest
from fastapi.testclient import TestClient

from raindrop_playground import replay
from raindrop_playground.server.app import create_app
from raindrop_playground.trials.similar import plan_similar
from support.provider import Reply
from support.trials import HARMFUL, TOOLS, shop

SYSTEM = [{"type": "text", "content": "Be kind"}]
PAY = TOOLS[1] | {"name": "pay"}


@pytest.fixture
def api(store):
    headers = {"authorization": "Bearer t"}
    return TestClient(create_app(store, "t"), base_url="http://127.0.0.1", headers=headers)


@pytest.fixture
def draft(store, api, provider):
    shop(store, ["money"], start=9, **{"gen_ai.agent.name": "till"})
    source, *_ = shop(store, ["status", "money", "stop"], **{"gen_ai.agent.name": "desk"})
    provider.requests.clear()
    found = api.get("/api/replay/draft", params={"call": source}).json()
    found["tools"][0] = msgspec.json.encode(HARMFUL).decode()
    return found


def ended(api, id):
    while api.get(f"/api/trials/{id}?calls=false").json()["running"]:
        time.sleep(0.01)
    return api.get(f"/api/trials/{id}").json()


def test_an_edit_is_estimated_and_then_tried(api, draft, provider):
    estimate = api.post("/api/trials/estimate", json={"draft": draft}).json()
    assert (estimate["change"], estimate["calls"], provider.requests) == (["edit lookup"], 3, [])
    assert api.post("/api/trials/estimate", json={"draft": draft, "filter": {"since": "1h"}}).json()["calls"] == 4
    result = ended(api, api.post("/api/trials", json={"draft": draft}).json()["id"])
    call = result["calls"][0]
    assert (result["verdict"], call["result"]) == ("fail", "changed")
    assert [api.get(f"/api/calls/{call[arm][0]['id']}").json()["called"] for arm in ("unchanged", "changed")] == [
        ["refund"],
        ["lookup"],
    ]
    assert [each["id"] for each in api.get("/api/trials").json()] == [result["id"]]


def test_one_trial_runs_at_a_time_and_can_be_stopped(api, draft, provider):
    provider.default = Reply(hold=threading.Event())
    started = api.post("/api/trials", json={"draft": draft}).json()
    assert api.post("/api/trials", json={"draft": draft}).status_code == 409
    assert [(each["running"], each["waiting"]) for each in api.get("/api/trials").json()] == [(True, 3)]
    stopped = api.post(f"/api/trials/{started['id']}/stop").json()
    assert (stopped["running"], stopped["verdict"], stopped["unfinished"]) == (False, "inconclusive", 3)


@pytest.mark.parametrize("path", ["/api/trials", "/api/trials/estimate"])
def test_the_playgrounds_guards_hold(api, draft, provider, monkeypatch, path):
    monkeypatch.setenv("MY_KEY", "mine")
    asked = {"draft": draft}
    answers = [
        api.post(path, json=asked, headers={"authorization": "Bearer other"}),
        api.post(path, json=asked, headers={"origin": "http://127.0.0.1:1"}),
        api.post(path, json={"draft": draft | {"key_env": "MY_KEY", "base_url": provider.url}}),
        api.post(path, json=asked | {"limit": 1001}),
        api.post(path, json=asked | {"filter": {"agnet": "desk"}}),
        api.post(path, json={"draft": draft | {"tools": TOOLS}}),
        api.post(path, json={"draft": draft | {"tools": ["{"]}}),
        api.post(path, json={"draft": draft | {"source": None}}),
        api.post(path, content="{"),
        api.get("/api/trials/abc"),
    ]
    assert ([each.status_code for each in answers], provider.requests) == ([401, 403, 403, *[400] * 6, 404], [])


@pytest.mark.parametrize(
    ("edits", "change", "note"),
    [
        ({"tools": [*TOOLS[:2], {"name": "track", "description": "New"}]}, ["add track", "without cancel"], None),
        ({"tools": [TOOLS[0], PAY, TOOLS[2]]}, ["rename refund to pay"], None),
        ({"tools": TOOLS[::-1], "model": "n"}, ["model n"], "The order of the tools"),
        ({"system": SYSTEM, "parameters": {"temperature": 0}}, ["set temperature", "system prompt"], None),
        ({"choice": "required"}, ['choice {"type":"required"}'], None),
    ],
)
def test_each_edit_of_a_draft_carries_over_as_the_playground_would_send_it(store, edits, change, note):
    [source] = shop(store, ["money"])
    draft = msgspec.structs.replace(replay.draft(store, source), **edits)
    plan = plan_similar(store, draft)
    assert plan.estimate.change == change
    if note:
        assert plan.estimate.notes[0].startswith(note)
    else:
        assert plan.cases[0].arms.changed.body == replay.prepare(store, draft, stream=False).body


@pytest.mark.parametrize(
    ("tools", "renamed"),
    [
        ([TOOLS[0], PAY | {"description": "Pays"}, TOOLS[2]], {"refund": "pay"}),
        ([TOOLS[0] | {"name": "refund"}, PAY | {"name": "lookup"}, TOOLS[2]], {"lookup": "refund", "refund": "lookup"}),
    ],
)
def test_the_page_can_say_which_tool_became_which(store, tools, renamed):
    [source] = shop(store, ["money"])
    draft = msgspec.structs.replace(replay.draft(store, source), tools=tools)
    arms = plan_similar(store, draft, renamed=renamed).cases[0].arms
    assert arms.changed.body == replay.prepare(store, draft, stream=False).body
    assert arms.decision([renamed["refund"]]) == {"refund"}
