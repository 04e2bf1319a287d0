"""A trial as a file: Markdown for a pull request, or JUnit XML for a CI service."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from xml.etree import ElementTree

from raindrop_playground.queries import BadQuery
from raindrop_playground.trials import wording
from raindrop_playground.trials.results import Result, TrialCall

_MOST_CALLS = 30  # GitHub refuses a comment of more than 65,536 characters.
_LONGEST_QUOTE = 300


def write_report(result: Result, file: str | os.PathLike[str]) -> None:
    """The suffix chooses the format: `.md` or `.xml`."""
    Path(file).write_text(writer_for(file)(result), "utf-8")


def writer_for(file: str | os.PathLike[str]) -> Callable[[Result], str]:
    if writer := {".md": markdown, ".markdown": markdown, ".xml": junit}.get(Path(file).suffix.lower()):
        return writer
    raise BadQuery(f"{os.fspath(file)}: a report's name ends in .md, for Markdown, or in .xml, for JUnit")


def markdown(result: Result) -> str:
    """Whatever was recorded, or comes from a provider, goes in a code span and outside any table."""
    lines = [f"## Trial: {result.verdict.upper()}", "", _escaped(result.reason[0].upper() + result.reason[1:]), ""]
    lines += [f"The change: {', '.join(map(_code, result.estimate.change))}. {result.totals}.", ""]
    for count, name, remark in result.tally():
        lines.append(f"- **{count:,} {name}**" + (f": {_code(remark)}" if remark else ""))
    shown = [call for call in result.calls if call.result not in ("same", "noisy")]
    for call in shown[:_MOST_CALLS]:
        lines += ["", f"### {call.result} {_code(call.id)}", ""]
        lines += (f"- {label}: {_code(text)}" for label, text in _facts(call))
    if shown[_MOST_CALLS:]:
        lines += ["", f"And {len(shown) - _MOST_CALLS:,} more, which the JUnit report and `--json` list."]
    return "\n".join(lines) + "\n"


def junit(result: Result) -> str:
    """A test for the verdict, and one for each call. A call is a failure only if it is a reason for the verdict."""
    suite = ElementTree.Element("testsuite", name="raindrop trial", time=str(result.seconds))
    whole = ElementTree.SubElement(suite, "testcase", classname="raindrop.trial", name="verdict")
    if not result.passed:
        kind = "failure" if result.verdict == "fail" else "error"
        ElementTree.SubElement(whole, kind, message=_printable(result.reason)).text = _printable_lines(str(result))
    for call in result.calls:
        group = _printable(".".join(filter(None, ("raindrop.trial", call.agent))))
        case = ElementTree.SubElement(suite, "testcase", classname=group, name=call.id)
        if call.harmed or call.result in ("failed", "unfixed"):
            kind = "failure" if call.harmed else "skipped"
            ElementTree.SubElement(case, kind, message=_printable(f"{call.result}: {call.detail}"))
        facts = [("result", call.result), *_facts(call)]
        ElementTree.SubElement(case, "system-out").text = "\n".join(f"{key}: {_printable(text)}" for key, text in facts)
    counted = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    suite.attrib |= {name: str(len(suite.findall(path))) for name, path in counted.items()}
    (root := ElementTree.Element("testsuites")).append(suite)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _facts(call: TrialCall) -> Iterator[tuple[str, str]]:
    if call.prompt:
        yield "prompt", call.prompt
    for label, texts in wording.arms(call):
        yield label, "; ".join(texts)


def _code(text: str) -> str:
    """The fence is longer than any run of backticks in the text, and the text is one line."""
    text = _printable(text)
    text = text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 1] + "…"
    if not (runs := re.findall("`+", text)):
        return f"`{text}`"
    fence = max(runs, key=len) + "`"
    return f"{fence} {text} {fence}"


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_<\[&]", r"\\\g<0>", _printable(text))


def _printable(text: str) -> str:
    """Spells out line breaks, and the characters that XML cannot hold."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _printable_lines(text: str) -> str:
    return "\n".join(map(_printable, text.split("\n")))
