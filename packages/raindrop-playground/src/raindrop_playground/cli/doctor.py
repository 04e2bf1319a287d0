"""`raindrop doctor`."""

__lazy_modules__ = [
    "importlib.metadata",
    "raindrop",
    "raindrop.options",
    "raindrop.otel.private",
    "raindrop.records.privacy",
    "raindrop_playground.cli.progress",
    "raindrop_playground.queries",
]

import importlib.metadata
import os
import sys
from contextlib import redirect_stdout
from typing import Any

import typer

from raindrop import __version__, guard, plugins
from raindrop.options import Options
from raindrop.otel.private import missing_names
from raindrop.records.privacy import closed_gate
from raindrop_playground.cli.common import AsJson, Db
from raindrop_playground.cli.progress import progress_bar
from raindrop_playground.queries import open_store
from raindrop_playground.store import StoreError
from raindrop_playground.text.terminal import counted, print_json, safe, say, table


def doctor(db: Db = None, as_json: AsJson = False) -> None:
    """Show what is captured and where spans go. Exits 1 on a problem."""
    problems: list[str] = []
    guard.observers.append(lambda site, error: problems.append(f"{site} failed: {error!r}"))
    integrations, store, vendor = _integrations(), _store(db), _vendor_packages()
    problems += [f"{each['name']}: {problem}" for each in integrations for problem in each["problems"]]
    problems += [f"{name} is the vendor's package, and does not work with these: uninstall it" for name in vendor]
    problems += [f"OpenTelemetry: {name} is missing" for name in missing_names()]
    problems += filter(None, [store["problem"]])
    report = {
        "version": __version__,
        "python": sys.executable,
        "integrations": integrations,
        "content": not closed_gate(),
        "content_closed_by": closed_gate(),
        "destinations": _destinations(),
        "store": store,
        "vendor_packages": vendor,
        "problems": problems,
    }
    if as_json:
        print_json(report)
    else:
        _print(report)
    raise typer.Exit(1 if problems else 0)


def _integrations() -> list[dict[str, Any]]:
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # Otherwise importing it downloads a price list.
    integrations = plugins.integrations()
    found: list[dict[str, Any]] = []
    with progress_bar() as show, redirect_stdout(sys.stderr):  # Some frameworks print as they are imported.
        for integration in integrations:
            show(f"Importing {integration.distribution}", len(found), len(integrations))
            found.append(_checked(integration))
    return found


def _checked(integration: plugins.Integration) -> dict[str, Any]:
    health = plugins.check(integration)
    return {
        "name": integration.name,
        "distribution": integration.distribution,
        "version": health.version,
        "capture": integration.capture,
        "seams": [f"{seam.module}.{seam.name}" for seam in integration.seams],
        "problems": health.problems,
    }


def _destinations() -> list[str]:
    """Where a bare `init()` would send spans, without opening any of those places."""

    if store := Options().store_path():
        return [f"the store {store} (RAINDROP_DB)"]
    variable = Options.otlp_variable()
    otherwise = f"OTLP, to the address in {variable}" if variable else "nowhere, unless started by `raindrop run`"
    return ["the application's global tracer provider, if it sets one", f"otherwise {otherwise}"]


def _store(db: str | None) -> dict[str, Any]:

    try:
        store = open_store(db)
        return {"location": store.location, "calls": store.count(), "problem": None}
    except StoreError as error:
        return {"location": None, "calls": None, "problem": str(error)}


def _vendor_packages() -> list[str]:
    """The vendor publishes unrelated packages under our names. A third party's plugin has our entry point."""

    return sorted(
        f"{each.name} {each.version}"
        for each in importlib.metadata.distributions()
        if (each.name or "").lower().replace("_", "-").startswith("raindrop-")
        and "+oss" not in each.version
        and not each.entry_points.select(group="raindrop")
    )


def _print(report: dict[str, Any]) -> None:
    def state(each: dict[str, Any]) -> str:
        if each["version"] is None:
            return "not installed"
        return counted(len(each["problems"]), "problem") if each["problems"] else "live"

    say(f"raindrop {report['version']} on {report['python']}\n")
    rows = (
        (it["name"], f"{it['distribution']} {it['version'] or ''}", state(it), len(it["seams"]), it["capture"])
        for it in report["integrations"]
    )
    table(("integration", "sdk", "state", "seams", "capture"), rows, right=(3,))
    content = "on" if report["content"] else f"off ({report['content_closed_by']})"
    say(f"\nContent capture is {content}.")
    say(f"A bare init() sends spans to {'; '.join(report['destinations'])}.")
    if store := report["store"]["location"]:
        say(f"The commands use {safe(store)}, which holds {counted(report['store']['calls'], 'call')}.")
    for problem in report["problems"]:
        say(f"problem: {safe(problem)}", fg="red")
    if not report["problems"]:
        say("No problems.", fg="green")
