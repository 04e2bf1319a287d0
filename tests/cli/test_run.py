"""`raindrop run`, as a real process."""

import json
import os
import pty
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from raindrop_playground import open_store
from raindrop_playground.cli.programs import run_program
from support.data import catalog, needs_data
from support.provider import Call

RAINDROP = [sys.executable, "-m", "raindrop_playground"]
AGENT = """
import json, os, sys
from openai import OpenAI
tools = [{"type": "function", "function": tool} for tool in json.load(sys.stdin)]
OpenAI().chat.completions.create(model="m", messages=[{"role": "user", "content": "Hi"}], tools=tools)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, provider):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url + "/v1")


def run(source, *args, command=("app.py",), **options):
    Path("app.py").write_text(source)
    return subprocess.run([*RAINDROP, "run", *command, *args], capture_output=True, text=True, **options)


@needs_data
def test_a_program_that_never_heard_of_us(provider):
    tools = catalog("github-v1.10.1")
    sent = [{"name": it["name"], "description": it["description"], "parameters": it["inputSchema"]} for it in tools]
    provider.script(Call("get_me", {}))
    result = run(AGENT + "print(sys.argv); sys.exit(3)", "--db", "-q", "--", "--help", input=json.dumps(sent))
    assert (result.returncode, result.stdout) == (3, "['app.py', '--db', '-q', '--', '--help']\n")
    assert "recorded 1 model call" in result.stderr
    assert "get_me  117: " in result.stderr

    shown = json.loads(subprocess.check_output([*RAINDROP, "show", "last", "--json"]))["definitions"]
    fields = ("name", "description", "inputSchema")
    assert [[tool[key] for key in fields] for tool in shown] == [[tool[key] for key in fields] for tool in tools]
    assert open_store().record("last").body == provider.last.body


def test_subprocesses_are_recorded_and_no_destination_is_taken_away(collector, monkeypatch, tmp_path):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    (tmp_path / "elsewhere").mkdir()
    child = "import raindrop; raindrop.init()" + AGENT + "assert 'RAINDROP_DB' not in os.environ"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}], cwd='elsewhere', check=True)"
    result = run(parent, command=("--db", "mine.db", "--", "python", "app.py"), input='[{"name": "a"}]', env=on_path())
    assert result.returncode == 0, result.stderr
    assert [each.tools for each in open_store("mine.db").calls().items] == [["a"]]
    assert [span.tool_names for span in collector.model_spans] == [["a"]]


def on_path():
    return {**os.environ, "PATH": os.path.dirname(sys.executable)}


def test_the_users_sitecustomize_and_path_are_kept(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("MINE = True")
    source = "import sys, sitecustomize; print(sitecustomize.MINE, sys.path, sys.flags)"
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    result = run(source, env=environment)
    assert result.stdout == subprocess.check_output([sys.executable, "app.py"], env=environment, text=True)
    assert "no model calls were recorded" in result.stderr


def test_a_hand_written_post_is_recorded_and_an_ordinary_one_is_not(provider):
    source = """
import os, requests
url, tools = os.environ["OPENAI_BASE_URL"], [{"type": "function", "name": "a"}]
requests.post(url + "/surveys/7/responses", json={"input": "PRIVATE"})
requests.post(url + "/messages", json={"text": "PRIVATE"})
requests.post(url + "/responses", json={"model": "m", "input": "Hi", "tools": tools})
"""
    assert "recorded 1 model call" in run(source).stderr
    assert [each.tools for each in open_store().calls().items] == [["a"]]
    assert not any(b"PRIVATE" in file.read_bytes() for file in Path(".raindrop").iterdir())


@pytest.mark.parametrize(
    ("source", "flags", "cause"),
    [
        ("import replicate, zai, os; os._exit(0)", [], "The program imported replicate, zai, which raindrop has no"),
        ("", [], "`raindrop doctor` lists"),
        ("", ["-I"], "Capture never started"),
    ],
)
def test_an_empty_run_is_explained(source, flags, cause):
    for sdk in ("replicate", "zai"):
        Path(f"{sdk}.py").touch()
    said = run(source, command=("--", *flags, "app.py")).stderr
    assert f"no model calls were recorded. {cause}" in said
    assert "raindrop proxy" in said


def test_a_command_that_is_missing():
    result = run("", command=("--", "no-such-command"))
    assert (result.returncode, result.stderr) == (127, "error: cannot run no-such-command: No such file or directory\n")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_reaches_the_program_and_ends_both_alike(number):
    # Python misses a signal that lands just before a sleep begins, until that sleep ends.
    Path("app.py").write_text("import time; print(flush=True); [time.sleep(0.05) for _ in range(1200)]")
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "start_new_session": True}
    restore = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}  # a background shell ignores it
    with subprocess.Popen([*RAINDROP, "run", "-q", "app.py"], **options, **restore) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait(30) == -number


def test_the_program_has_the_terminal_and_gets_ctrl_c_once():
    Path("app.py").write_text("""
import signal, sys, time
seen = []
signal.signal(signal.SIGINT, lambda *_: seen.append(1))
print("ready", sys.stdin.isatty(), sys.stdout.isatty(), flush=True)
while not seen:
    time.sleep(0.01)
time.sleep(0.3)
sys.exit(40 + len(seen))
""")
    ours, theirs = pty.openpty()
    command = [*RAINDROP, "run", "-q", "app.py"]
    with (
        subprocess.Popen(command, preexec_fn=lambda: os.login_tty(theirs)) as process,
        open(ours, "r+b", 0) as terminal,
    ):
        os.close(theirs)
        assert terminal.readline().strip() == b"ready True True"
        terminal.write(b"\x03")
        assert process.wait(30) == 41


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("os.kill(os.getpid(), signal.SIGTERM)", -signal.SIGTERM),
        ("os._exit(3)", 3),
        ("os.execv(sys.executable, [sys.executable, '-S', '-c', ''])", 0),
    ],
)
def test_no_ending_loses_a_call(provider, ending, status):
    source = f"{AGENT}import signal; assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL; {ending}"
    result = run(source, command=("-q", "app.py"), input='[{"name": "a"}]')
    assert (result.returncode, result.stderr) == (status, "")
    assert sorted(os.listdir(".raindrop")) == [".gitignore", "traces.db"]
    assert [each.tools for each in open_store().calls().items] == [["a"]]
    assert open_store().record("last").body == provider.last.body


def test_a_relative_store_is_the_same_from_any_directory(monkeypatch, tmp_path):
    monkeypatch.setenv("RAINDROP_DB", "mine.db")
    assert run("import os; print(os.environ['RAINDROP_DB'])").stdout == f"{tmp_path / 'mine.db'}\n"


def test_the_status_gets_through_a_closed_stderr():
    assert run("raise SystemExit(7)", preexec_fn=lambda: os.close(2)).returncode == 7


@pytest.mark.parametrize("moment", ["as the program starts", "on another thread"])
def test_no_signal_is_lost(monkeypatch, moment):
    def signal_this_thread():
        signal.pthread_kill(threading.get_ident(), signal.SIGTERM)

    def start(*args, popen=subprocess.Popen, **kwargs):
        child = popen(*args, **kwargs)
        signal_this_thread() if moment == "as the program starts" else threading.Timer(0.2, signal_this_thread).start()
        return child

    monkeypatch.setattr(subprocess, "Popen", start)
    assert run_program([sys.executable, "-c", "import time; time.sleep(20)"], os.environ) == -signal.SIGTERM
