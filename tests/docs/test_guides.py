"""Each guide's commands run as they stand on its page, and print what the page shows.

A block whose first line is a comment with a file's name is saved as that file. In a console block, a command that does
not succeed ends in `# exits N`, and `…` stands for any text.
"""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from support.data import ROOT

GUIDES = ROOT / "docs" / "guides"
PORTS = ("8765", "4319")
NEED_AGENTS_SDK = ("cut-costs.md", "upgrade-mcp-server.md")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def pattern(shown):
    """Ids and durations differ from run to run."""
    shown = re.sub(r"\b[0-9a-f]{10}\b|\b\d+\.\d\d s\b", "…", shown)
    return ".*".join(map(re.escape, shown.split("…")))


class Reader:
    """Someone who follows pages in one shell, in a folder that has a copy of the examples."""

    def __init__(self, folder, cleanup):
        self.folder, self.cleanup = folder, cleanup
        self.ports = {port: free_port() for port in PORTS}
        self.environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        self.environment.pop("COLUMNS", None)

    def follow(self, page):
        """Returns how many lines of output were checked."""
        checked = 0
        for language, block in re.findall(r"^```(\w*)\n(.*?)^```", (GUIDES / page).read_text(), re.S | re.M):
            if language == "console":
                for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.M):
                    self.enter(command, shown.splitlines())
                    checked += shown.count("\n")
            else:
                file = self.folder / re.match(r"# (\S+)\n", block)[1]
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(block)
        return checked

    def enter(self, command, shown):
        ports = [free for port, free in self.ports.items() if port in command]
        command = re.sub("|".join(PORTS), lambda port: str(self.ports[port[0]]), command)
        if command.startswith("export "):
            self.environment |= dict(setting.split("=", 1) for setting in command.split()[1:])
        elif command.endswith("&"):
            self.start(command.removesuffix("&"), *ports)
        else:
            done, status = self.run(command), re.search(r"# exits (\d)$", command)
            assert done.returncode == (int(status[1]) if status else 0), f"{command}\n{done.stdout}"
            printed = iter(done.stdout.splitlines())  # One iterator serves all the lines, so their order counts.
            for line in shown:
                assert any(re.fullmatch(pattern(line), each) for each in printed), f"no {line!r} in:\n{done.stdout}"

    def run(self, command, **settings):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(command, shell=True, cwd=self.folder, env=self.environment | settings, **options)

    def start(self, command, port):
        server = subprocess.Popen(f"exec {command}", shell=True, cwd=self.folder, env=self.environment)
        self.cleanup.enter_context(server)
        self.cleanup.callback(server.terminate)
        while not is_listening(port):
            assert server.poll() is None, command
            time.sleep(0.05)


@pytest.fixture
def reader(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    with ExitStack() as cleanup:
        reader = Reader(tmp_path, cleanup)
        reader.follow("README.md")
        yield reader


@pytest.mark.parametrize("page", sorted({page.name for page in GUIDES.iterdir()} - {"README.md", "guard-in-ci.md"}))
def test_a_guide(reader, page):
    if page in NEED_AGENTS_SDK:
        pytest.importorskip("agents")
    assert reader.follow(page)


def test_the_ci_guide_and_its_workflow(reader):
    assert reader.follow("guard-in-ci.md")
    job = yaml.safe_load((reader.folder / ".github/workflows/tools.yml").read_text())["jobs"]["tools"]
    tests, *others = (step["run"].removeprefix("uv run ") for step in job["steps"][2:])
    agent = reader.folder / "examples" / "support_agent.py"
    agent.write_text(agent.read_text().replace('if "refund" in question.lower():', "if True:"))

    assert "+ refund" in reader.run(tests, **job["env"]).stdout  # The mended list differs from the snapshot.
    for command in [f"{tests} --raindrop-update", *others]:
        done = reader.run(command, **job["env"], GITHUB_STEP_SUMMARY="summary.md")
        assert done.returncode == 0, done.stdout
    assert "**1 fixed**" in (reader.folder / "summary.md").read_text()
