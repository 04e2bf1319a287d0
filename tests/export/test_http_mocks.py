"""Our uploads stay out of the libraries that record or fake HTTP in a program's tests."""

import pytest

from support.programs import names


@pytest.mark.parametrize("connected_before", [False, True])
def test_a_cassette_holds_the_programs_requests_alone(run, collector, connected_before):
    done = run(f"""
        import urllib.request, vcr
        raindrop.init("the-write-key", endpoint=URL)
        if {connected_before}:
            work("before")
            assert raindrop.flush()
        for name in ("recording", "replaying"):
            with vcr.use_cassette("cassette.yaml") as cassette:
                urllib.request.urlopen(URL + "/own", b"").close()
                work(name)
                raindrop.track("u7", name)
                print(raindrop.flush(10), *(request.path for request in cassette.requests))
        work("after")
    """)
    assert "the-write-key" not in (run.folder / "cassette.yaml").read_text()
    assert done.stdout == "True /own\n" * 2
    assert set(names(collector)) - {"before"} == {"after", "recording", "replaying"}
    assert (len(collector.events), done.stderr) == (2, "")


def test_responses_does_not_see_us(run, collector):
    run("""
        import responses
        raindrop.init("key", endpoint=URL)
        with responses.RequestsMock() as mock:
            work("inside")
            assert raindrop.flush()
            assert not mock.calls
    """)
    assert names(collector) == ["inside"]


def test_uploads_wait_while_sockets_are_fake_and_a_flush_does_not(run, collector):
    done = run("""
        import httpretty
        raindrop.init("key", endpoint=URL)
        with httpretty.enabled():
            work("inside")
            assert not raindrop.flush(1000)
            assert httpretty.latest_requests() == []
        assert raindrop.flush()
    """)
    assert names(collector) == ["inside"]
    assert "held back" in done.stderr


def test_delivery_recovers_from_any_error_in_the_network_stack(run, collector):
    run("""
        import socket, ssl
        from unittest import mock
        raindrop.init("key", endpoint=URL)
        with mock.patch.object(socket.socket, "connect", side_effect=RuntimeError("no sockets in tests")) as connect:
            work("inside")
            while not connect.called:
                assert not raindrop.flush(0.1)
        assert raindrop.flush()
    """)
    assert names(collector) == ["inside"]
