"""The source uses no private name of another library that `raindrop doctor` would not check."""

import ast
import re

from raindrop import plugins
from support.data import ROOT

SOURCES = {path: ast.parse(path.read_text()) for path in ROOT.glob("packages/*/src/**/*.py")}
OPENTELEMETRY = ROOT / "packages/raindrop-ai/src/raindrop/otel/private.py"
# The standard library documents these, and wrapt the prefix `_self_`.
DOCUMENTED = re.compile(r"_(replace|asdict|fields|make|getframe|exit|self_\w+|raindrop\w*)$")


def is_own(node):
    return isinstance(node, ast.Name) and node.id in ("self", "cls")


def private_names(tree):
    """Those that are read from or set on anything but `self`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and not is_own(node.value):
            yield node.attr
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("getattr", "hasattr", "setattr"):
            yield str(getattr(node.args[1], "value", ""))
        elif isinstance(node, ast.ImportFrom) and not node.module.startswith("raindrop"):
            yield from (alias.name for alias in node.names)


def own_names(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and is_own(node.value):
            yield node.attr
        elif isinstance(node, ast.FunctionDef):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id


def foreign(path):
    found = set(private_names(SOURCES[path])) - set(own_names(SOURCES[path]))
    return {name for name in found if re.match(r"_[a-zA-Z]", name) and not DOCUMENTED.match(name)}


def test_every_private_name_is_declared():
    declared = {each.name for integration in plugins.integrations() for each in integration.private}
    undeclared = {str(path.relative_to(ROOT)): foreign(path) - declared for path in SOURCES if path != OPENTELEMETRY}
    assert {path: names for path, names in undeclared.items() if names} == {}


def test_opentelemetrys_are_few():
    assert foreign(OPENTELEMETRY) == {"_attributes", "_dict", "_SUPPRESS_INSTRUMENTATION_KEY"}


def test_a_declared_name_that_has_gone_is_a_problem():
    private = [plugins.Private("json.decoder", "_w"), plugins.Private("json.decoder", "_gone")]
    integration = plugins.Integration(name="j", distribution="pytest", module="json", requires="1", private=private)
    assert plugins.check(integration).problems == ["json.decoder._gone is missing"]
