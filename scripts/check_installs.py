"""Install the packages in each documented way, in clean environments outside the checkout, and use them.

    python scripts/check_installs.py [--with pip|uv] [NAME ...]

A name is `wheels`, `git`, `core`, `vendor`, or a package, whose README's command and example are then run.
"""

import argparse
import functools
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
import zipfile
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = sorted(path.name for path in (ROOT / "packages").iterdir())
MOST_DISTRIBUTIONS = 20
ISOLATION = ROOT / "tests/support/isolation.py"

BEDROCK_PROGRAM = """
import boto3, scripted_provider
with scripted_provider.serve() as url:
    boto3.client("bedrock-runtime", endpoint_url=url, region_name="us-east-1").converse(
        modelId="m",
        messages=[{"role": "user", "content": [{"text": "Refund order 7"}]}],
        toolConfig={"tools": [{"toolSpec": {"name": "refund", "inputSchema": {"json": {"type": "object"}}}}]},
    )
"""
# For the packages that have no example: the tests that need nothing but their own SDK.
OTHERS = "tests/seams/test_other_contracts.py"
TESTS = {
    "raindrop-ai": ["tests/install/test_start_up.py"],
    "raindrop-azure-openai": [f"{OTHERS}::test_the_azure_factory"],
    "raindrop-vertex-ai": [f"{OTHERS}::test_the_vertex_factory_gives_spans_and_one_event_a_call"],
    "raindrop-claude-agent-sdk": ["tests/frameworks/test_claude_agent_sdk.py", "-k", "a_wrapped_query"],
    "raindrop-managed-agents": ["tests/frameworks/test_managed_agents.py"],
    "raindrop-mcp": ["tests/mcp_capture/test_recording.py"],
    "raindrop-cursor-sdk": ["tests/frameworks/test_cursor_sdk.py", "-k", "one_trace"],
    "raindrop-playground": ["tests/tools/test_commands.py"],
}
TEST_NEEDS = {"raindrop-mcp": ["openai"]}  # A listing is exported with a model call.


def run(*command, cwd=None, env=None, status=0):
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == status, f"{shlex.join(map(str, command))}\n{done.stdout[-2000:]}{done.stderr[-2000:]}"
    return done


class Environment:
    def __init__(self, folder, python):
        self.folder, self.python = folder, folder / "venv/bin/python"
        # uv downloads a Python that is missing, unless pyenv has it.
        run("uv", "venv", "--python", python, "venv", cwd=folder, env=os.environ | {"PYENV_VERSION": "3.15:3.13"})

    def install(self, installer, *arguments, cwd=None):
        date = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["uv"]["exclude-newer"]
        command = {
            "uv": ["uv", "pip", "install", "--python", self.python, f"--exclude-newer={date}"],
            "pip": [_pip(), "--python", self.python, "install", "--no-compile"],
        }
        run(*command[installer], *arguments, cwd=cwd or self.folder)

    def use(self, program, *arguments, status=0):
        """Run one of its programs with no real keys, no checkout on the path, and no connection beyond loopback."""
        (guard := self.folder / "guard").mkdir(exist_ok=True)
        (guard / "sitecustomize.py").write_text(f"{ISOLATION.read_text()}\nsys.addaudithook(_refuse_other_hosts)\n")
        env = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "PYTHONPATH": str(guard)}
        env |= runpy.run_path(ISOLATION)["SETTINGS"]
        return run(self.python.with_name(program), *arguments, cwd=self.folder, env=env, status=status)

    def distributions(self):
        found = (path.stem.split("-") for path in self.folder.glob("venv/lib/*/site-packages/*.dist-info"))
        return {name.replace("_", "-"): version for name, version in found}

    def assert_ours(self, *names):
        ours = {name: version for name, version in self.distributions().items() if name.startswith("raindrop")}
        assert set(names) <= set(ours) and all(version.endswith("+oss") for version in ours.values()), ours


@contextmanager
def environment(check, python=sys.executable):
    python = "3.13" if check.endswith("crewai") else python  # CrewAI takes no later Python.
    with tempfile.TemporaryDirectory(prefix="raindrop-check-") as folder:
        yield Environment(Path(folder), python)


@functools.cache
def _scratch():
    return tempfile.TemporaryDirectory(prefix="raindrop-check-")


@functools.cache
def _pip():
    run(sys.executable, "-m", "venv", folder := Path(_scratch().name, "pip"))
    return folder / "bin/pip"


@functools.cache
def _clone():
    """What is committed, and no more."""
    run("git", "clone", "--quiet", ROOT, clone := Path(_scratch().name, "clone"))
    return clone


@functools.cache
def _wheels():
    """Each must carry its licence and every committed file of its package: py.typed, and the page's assets."""
    run(_clone() / "scripts/build_wheels.sh", dist := Path(_scratch().name, "dist"))
    for package in PACKAGES:
        (wheel,) = dist.glob(f"{package.replace('-', '_')}-*.whl")
        held = set(zipfile.ZipFile(wheel).namelist())
        sources = set(run("git", "ls-files", cwd=_clone() / "packages" / package / "src").stdout.splitlines())
        assert sources <= held, f"{wheel.name} lacks {sources - held}"
        assert {"py.typed", "LICENSE"} <= {Path(name).name for name in held}, wheel.name
    return dist


def _capture_a_call(clean):
    clean.assert_ours("raindrop-ai", "raindrop-bedrock", "raindrop-playground")
    shutil.copy(ROOT / "examples/scripted_provider.py", clean.folder)
    (clean.folder / "app.py").write_text(BEDROCK_PROGRAM)
    clean.use("raindrop", "run", "app.py")
    call = json.loads(clean.use("raindrop", "show", "last", "--json").stdout)
    assert (call["tools"], call["called"]) == (["refund"], ["refund"]), call
    clean.use("raindrop", "doctor")


def from_wheels(installer, clean):
    clean.install(installer, "--find-links", _wheels(), "raindrop-bedrock")
    clean.assert_ours("raindrop-ai", "raindrop-bedrock")
    clean.install(installer, "--find-links", _wheels(), "raindrop-playground==1.0.0+oss", "boto3")
    _capture_a_call(clean)


def from_git(installer, clean):
    urls = (
        f"git+{_clone().as_uri()}#subdirectory=packages/raindrop-{name}" for name in ("ai", "bedrock", "playground")
    )
    clean.install(installer, *urls, "boto3")
    _capture_a_call(clean)


def core_alone(installer, clean):
    clean.install(installer, "--find-links", _wheels(), "raindrop-ai==1.0.0+oss")
    assert len(clean.distributions()) <= MOST_DISTRIBUTIONS, clean.distributions()
    clean.use("python", "-W", "error", "-c", "import raindrop")


def beside_the_vendor(installer, clean):
    """The vendor's package is unpacked, and never imported."""
    clean.install(installer, "--find-links", _wheels(), "raindrop-playground==1.0.0+oss")
    clean.install(installer, "--no-deps", "--only-binary=:all:", "raindrop-bedrock<1")
    report = json.loads(clean.use("raindrop", "doctor", "--json", status=1).stdout)
    assert report["vendor_packages"] == [f"raindrop-bedrock {clean.distributions()['raindrop-bedrock']}"], report


def by_readme(package, installer, clean):
    readme = (_clone() / "packages" / package / "README.md").read_text()
    clean.install(installer, *shlex.split(re.search(r"^pip install (.*)", readme, re.M)[1]), cwd=_clone())
    clean.assert_ours("raindrop-ai", package)
    if example := re.search(r"^python (examples/\S+)", readme, re.M):
        done = clean.use("python", _clone() / example[1])
        assert re.search(r'"name":"(lookup_order|refund)"', done.stdout) and "raindrop:" not in done.stderr, done
    else:
        clean.install("uv", "pytest", "pytest-asyncio", "pytest-timeout", *TEST_NEEDS.get(package, ()))
        run(clean.python, "-m", "pytest", "-q", *TESTS[package], cwd=_clone())


CHECKS = {
    "wheels": from_wheels,
    "git": from_git,
    "core": core_alone,
    "vendor": beside_the_vendor,
    **{package: functools.partial(by_readme, package) for package in PACKAGES},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--with", dest="installer", choices=("pip", "uv"), help="default: both")
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all")
    options = parser.parse_args()
    if unknown := set(options.names) - set(CHECKS):
        parser.error(f"no such check: {', '.join(unknown)}")
    failures = 0
    for name in options.names or CHECKS:
        for installer in [options.installer] if options.installer else ("pip", "uv"):
            start = time.monotonic()
            with environment(name) as clean:
                try:
                    CHECKS[name](installer, clean)
                    result = f"ok, {len(clean.distributions())} distributions"
                except AssertionError as error:
                    failures, result = failures + 1, f"FAILED: {error}"
            print(f"{name} with {installer} ({time.monotonic() - start:.0f} s): {result}", flush=True)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
