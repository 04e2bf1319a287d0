"""`raindrop proxy` as a process."""

import json
import shutil
import signal
import socket
import sqlite3
import ssl
import subprocess
import sys
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from raindrop_playground import open_store
from support.provider import Error, Hangup, Reply
from support.proxy import CHAT, COMMAND, Proxy, chat, environment, function_tools, recorded, run

KEY = "sk-test-0123456789abcdefghij"
PROGRAM = f"""
import os, sys, urllib.request
print(urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", {chat().encode()}).status, flush=True)
"""


def start(provider, home, *arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*COMMAND, *arguments], env=environment(provider, home), cwd=home, text=True, **pipes)


def test_a_program_keeps_its_streams_arguments_and_status(provider, tmp_path):
    script = PROGRAM + "print(input(), sys.argv[1:]); sys.exit(7)"
    process = start(provider, tmp_path, "--", sys.executable, "-c", script, "--port", "--")
    out, err = process.communicate("typed\n")
    assert (process.returncode, out) == (7, "200\ntyped ['--port', '--']\n")
    assert f"raindrop: recorded 1 model call in {tmp_path / 'traces.db'}" in err
    assert [function_tools(call) for call in recorded(tmp_path)] == [provider.last.tools]


def test_a_signal_reaches_the_program_and_its_calls_are_kept(provider, tmp_path):
    with start(provider, tmp_path, sys.executable, "-c", PROGRAM + "input()") as process:
        assert process.stdout.readline() == "200\n"
        process.terminate()
        assert process.wait(30) == -signal.SIGTERM
    assert len(recorded(tmp_path)) == 1


def test_a_call_survives_the_killing_of_the_proxy(provider, tmp_path):
    # The proxy answers one request at a time here, so it has recorded the first call once it answers the second.
    with start(provider, tmp_path, sys.executable, "-c", PROGRAM * 2 + "input()") as process:
        assert [process.stdout.readline() for _ in range(2)] == ["200\n"] * 2
        process.kill()
    assert len(recorded(tmp_path)) >= 1


def test_the_override_replaces_the_list_everywhere_but_on_the_wire(provider, tmp_path):
    tools = json.dumps([{"name": "stated", "description": "Caf\u00e9"}], ensure_ascii=False)
    assert run(provider, tmp_path, "-q", sys.executable, "-c", PROGRAM, RAINDROP_TOOLS=tools).stderr == ""
    [call] = recorded(tmp_path)
    assert (call.tools, call.capture, call.has_body) == (["stated"], "override", False)
    assert provider.last.tool_names == ["refund"]
    assert not any(b"refund" in file.read_bytes() for file in tmp_path.glob("traces.db*"))


@pytest.mark.parametrize(
    ("arguments", "environ", "status", "cause"),
    [
        (["true"], {"RAINDROP_TOOLS": "[{"}, 2, "RAINDROP_TOOLS must be a JSON array of tools: invalid JSON"),
        (["true"], {"OPENAI_BASE_URL": "localhost:9"}, 2, "OPENAI_BASE_URL must be an http://"),
        (["no-such-program"], {}, 127, "cannot run no-such-program"),
    ],
)
def test_a_mistake_gets_one_line(provider, tmp_path, arguments, environ, status, cause):
    result = run(provider, tmp_path, *arguments, **environ)
    assert (result.returncode, result.stderr.count("\n")) == (status, 1)
    assert cause in result.stderr


def test_a_base_url_in_a_dotenv_file_is_not_outranked_by_the_default(provider, tmp_path):
    (tmp_path / ".env").write_text(f"OPENAI_BASE_URL={provider.url}/v1\n")
    result = run(provider, tmp_path, "-q", "sh", "-c", 'echo "[$OPENAI_BASE_URL]"', OPENAI_BASE_URL="")
    assert result.stdout == "[]\n"
    assert f"OPENAI_BASE_URL in {tmp_path / '.env'}. To record those calls, give --upstream openai=URL" in result.stderr


def test_the_proxy_will_not_be_its_own_upstream(provider, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as held:
        port = held.getsockname()[1]
        assert f"port {port}: it is in use" in run(provider, tmp_path, "--port", port, "true").stderr
    result = run(provider, tmp_path, "--port", port, "true", OLLAMA_HOST=f"localhost:{port}/ollama")
    assert "OLLAMA_HOST points at this proxy itself" in result.stderr


def test_a_locked_store_delays_no_call_and_loses_none_of_150_mb(provider, tmp_path):
    with start(provider, tmp_path, "-q") as process:
        try:
            proxy = Proxy(urlsplit(process.stdout.readline().partition("=")[2]).port)
            with closing(sqlite3.connect(tmp_path / "traces.db")) as holder:
                holder.execute("BEGIN IMMEDIATE")
                body = chat("word " * 1_000_000)  # held twice: as the body, and as messages
                assert all(b"Hello there" in proxy.send(body=body).read() for _ in range(15))
        finally:
            process.terminate()
    assert open_store(tmp_path / "traces.db").count() == 15


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_an_https_upstream_must_have_a_trusted_certificate(provider, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    options = "-x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", "req", *options.split(), "-out", certificate, "-keyout", key], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = provider._server
    server.get_request = lambda: (context.wrap_socket(server.socket.accept()[0], server_side=True), None)

    command, url = [sys.executable, "-c", PROGRAM], f"https://127.0.0.1:{provider.port}/v1"
    assert "502" in run(provider, tmp_path, *command, OPENAI_BASE_URL=url).stderr
    assert run(provider, tmp_path, *command, OPENAI_BASE_URL=url, SSL_CERT_FILE=str(certificate)).stdout == "200\n"
    assert "its certificate is not trusted" in recorded(tmp_path)[0].error
    assert len(provider.requests) == 1


def test_alone_it_listens_and_no_key_reaches_the_store_or_its_output(provider, tmp_path):
    login = f"acme=http://me:{KEY}@127.0.0.1:{provider.port}/v1?key={KEY}"
    with start(provider, tmp_path, "--upstream", login) as process:
        try:
            lines = [process.stdout.readline() for _ in range(5)]
            proxy = Proxy(urlsplit(lines[0].partition("=")[2]).port)
            assert lines[0] == f"export OPENAI_BASE_URL={proxy.url}/openai/v1\n"
            assert lines[4] == f"export ACME_BASE_URL={proxy.url}/acme/v1\n"

            ways = [(CHAT, {name: KEY}) for name in ("x-api-key", "api-key", "x-goog-api-key")]
            ways += [(CHAT, {"Authorization": f"Bearer {KEY}"}), (f"{CHAT}?key={KEY}", {})]
            ways += [("/acme/v1/chat/completions", {})]
            for path, headers in ways:
                provider.script(Error(401, f"Incorrect key {KEY}"), Reply(f"Your key is {KEY}"), Hangup())
                assert KEY.encode() in proxy.send(path, headers=headers).read()
                assert proxy.send(path, chat(f"The output of env: KEY={KEY}", stream=True), headers).read()
                assert KEY in provider.last.json["messages"][0]["content"]
                assert proxy.send(path, headers=headers).status == 502
            assert proxy.send(headers={"Cookie": f"session={KEY}", "X-Other": KEY}).read()
            assert proxy.send(headers={"Bad Name": KEY}).status == 400
        finally:
            process.terminate()
        out, err = process.communicate(timeout=30)

    calls = recorded(tmp_path)
    assert (process.returncode, len(calls)) == (0, 19)
    assert calls[0].error == "Incorrect key [redacted]"
    assert all(call.tools == ["refund"] for call in calls)
    assert KEY not in "".join([*lines, out, err, repr(calls)])
    assert not any(KEY.encode() in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    store = open_store(tmp_path / "traces.db")  # it may compress what it keeps
    assert not any(KEY.encode() in store.record(call.id).body for call in calls)
