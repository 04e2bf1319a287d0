"""What the packages declare, and what the docs tell people to type. scripts/check_installs.py does the installs."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest

from raindrop import plugins
from support.data import ROOT

PACKAGES = sorted((ROOT / "packages").iterdir())
NAMESPACES = {
    "google.protobuf": "protobuf",
    "opentelemetry.exporter": "opentelemetry-exporter-otlp-proto-http",
    "opentelemetry.proto": "opentelemetry-proto",
    "opentelemetry.sdk": "opentelemetry-sdk",
    "opentelemetry": "opentelemetry-api",
}
each_package = pytest.mark.parametrize("package", PACKAGES, ids=lambda path: path.name)


def project(package):
    return tomllib.loads((package / "pyproject.toml").read_text())["project"]


def imports(package):
    for path in package.glob("src/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.fixture(scope="module")
def distribution_of():
    """None for what the host program brings: the standard library, pytest, the SDKs and the frameworks."""
    hosts = [*sys.stdlib_module_names, "pytest", "clickhouse_connect", "google.auth"]
    hosts += [it.module for it in plugins.integrations()]
    known = {
        **{module: names[0].lower().replace("_", "-") for module, names in packages_distributions().items()},
        **{module.name: package.name for package in PACKAGES for module in package.glob("src/*")},
        **dict.fromkeys(hosts),
        **NAMESPACES,
    }
    return lambda name: known.get(".".join(name.split(".")[:2]), known.get(name.split(".")[0], name))


@each_package
def test_it_declares_exactly_what_it_imports(package, distribution_of):
    declared = {re.match(r"[\w.-]+", each)[0] for each in project(package)["dependencies"]}
    imported = set(imports(package))
    hosts = {name for name in imported if distribution_of(name) is None}  # A package may need one for itself too.
    assert declared - hosts == set(map(distribution_of, imported)) - {None, package.name}


@each_package
def test_it_pins_our_packages_and_caps_no_other(package):
    version = project(ROOT / "packages/raindrop-ai")["version"]
    assert project(package)["version"] == version and version.endswith("+oss")  # which PyPI cannot serve
    for each in project(package)["dependencies"]:
        assert each.endswith(f"=={version}") if each.startswith("raindrop") else not re.search("<|==|~=", each)


@each_package
def test_it_carries_the_licence_and_its_types(package):
    assert (package / "LICENSE").read_bytes() == (ROOT / "LICENSE").read_bytes()
    assert len(list(package.glob("src/*/py.typed"))) == 1


def test_no_documented_command_can_fetch_a_vendor_package():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("packages/*/README.md")]
    commands = [
        command
        for page in pages
        for command in re.findall(r"(?:pip install|pipx install|uv add|uv tool install|uvx) [^`\n]*", page.read_text())
    ]
    assert len(commands) >= len(PACKAGES)
    assert [each for each in commands if re.search(r"""[ "']raindrop-[a-z-]+(?![a-z-]|\S*\+oss| ?@)""", each)] == []
