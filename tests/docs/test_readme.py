"""The README's loop runs with no key, and prints what the README shows."""

import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

from support.data import ROOT


def steps():
    """Each `raindrop` command of the README, with the lines that are shown under it."""
    readme = (ROOT / "README.md").read_text()
    yield re.search(r"uv run raindrop (run .*)", readme)[1], []
    for command, shown in re.findall(r"^\$ uv run raindrop (.*)\n((?:[^$#`\n].*\n)*)", readme, re.M):
        yield command, shown.splitlines()


def test_the_loop(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENAI_")}
    ran = []
    with runpy.run_path(str(ROOT / "examples" / "scripted_provider.py"))["serve"]() as url:
        for command, shown in steps():
            arguments = shlex.split(command.replace("http://127.0.0.1:8765", url))
            program = Path(sys.executable).with_name("raindrop")
            done = subprocess.run([program, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            assert [line for line in shown if line not in done.stdout] == []
            ran.append(arguments[0])
    assert ran == ["run", "calls", "why", "expect", "trial", "export", "trial"]
