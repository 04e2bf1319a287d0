"""`raindrop replay`."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from raindrop.tools.jsonio import Json, dumps, loads
from raindrop_playground.cli.common import AsJson, Db, fail, notice, open_db, print_json, safe, say

if TYPE_CHECKING:
    from raindrop_playground.queries import Store
    from raindrop_playground.replay import Draft, Prepared


def replay(
    call: Annotated[str, typer.Argument(metavar="ID", help="A call's id, a prefix of it, or last (not a replay).")],
    provider: Annotated[str | None, typer.Option(help="Send it here instead: openai, anthropic, gemini, ...")] = None,
    model: Annotated[str | None, typer.Option(help="Ask this model instead.")] = None,
    base_url: Annotated[str | None, typer.Option(help="Another address. It gets no key but --key-env's.")] = None,
    key_env: Annotated[str | None, typer.Option(metavar="NAME", help="The variable that holds the key.")] = None,
    tools: Annotated[str | None, typer.Option(metavar="FILE", help="Offer a file's or a call's tools.")] = None,
    without: Annotated[list[str] | None, typer.Option(metavar="TOOL", help="Leave a tool out. Repeatable.")] = None,
    choice: Annotated[str | None, typer.Option(help="auto, none, required, a tool's name or JSON.")] = None,
    fields: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=JSON", help="Set a field of the body; null removes it.")
    ] = None,
    repeat: Annotated[int, typer.Option(min=1, help="Send it this many times, and count the tools called.")] = 1,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the request body and send nothing.")] = False,
    allow_side_effects: Annotated[
        bool, typer.Option("--allow-side-effects", help="Send even a call that may act on the world.")
    ] = False,
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """Send a recorded call again, to any provider. Your tools are never run."""
    from raindrop_playground import Filter
    from raindrop_playground.cli.inputs import read_declarations
    from raindrop_playground.replay import ReplayError, draft, prepare

    store = open_db(db)
    if call == "last":
        call = next((f"{each.trace_id}:{each.id}" for each in store.calls(Filter(replays=False), 1).items), call)
    try:
        edited = draft(store, call)
        edited.provider, edited.model = provider or edited.provider, model or edited.model
        edited.base_url, edited.key_env, edited.allow_side_effects = base_url, key_env, allow_side_effects
        edited.extra_body = dict(map(_field, fields or ()))
        if tools:
            edited.tools = read_declarations(tools, db)
        _edit_tools(edited, without or [], choice)
        prepared = prepare(store, edited, stream=False)
    except ReplayError as error:
        fail(str(error))
    if prepared.moved and not provider:
        # The prompt may have been meant for a private server alone.
        prepared.refusals.append(f"Give --base-url, or --provider {edited.provider} to send it there all the same.")

    for label, lines in (("loss", prepared.losses), ("warning", prepared.warnings)):
        for line in lines:
            notice(f"{label}: {line}")
    if prepared.body is None or (prepared.refusals and not dry_run):
        fail(" ".join(prepared.refusals).replace("Allow side effects", "Give --allow-side-effects"))
    if dry_run:
        for line in prepared.refusals:
            notice(f"not ready to send: {line}")
        print_json(prepared.shown_body)
    else:
        _send(store, prepared, repeat, as_json)


def _field(setting: str) -> tuple[str, Any]:
    key, _, value = setting.partition("=")
    try:
        if not key:
            raise ValueError
        return key, loads(value)
    except ValueError:
        fail(f"--set {key}: give KEY=VALUE, where the value must be JSON, as in temperature=0.2 or 'user=\"ann\"'")


def _edit_tools(draft: "Draft", without: list[str], choice: str | None) -> None:
    from raindrop.tools import parse

    names = [
        {name for tool in parse([each]) for name in (tool.name, tool.qualified_name)} for each in draft.tools or ()
    ]
    known = set().union(*names)
    if missing := [name for name in without if name not in known]:
        fail(f"--without {missing[0]}: " + ("the call's tools are unknown" if draft.tools is None else "no such tool"))
    if without and draft.tools:
        draft.tools = [each for each, own in zip(draft.tools, names, strict=True) if own.isdisjoint(without)]
    if choice and choice.startswith("{"):
        draft.choice = choice
    elif choice:
        is_mode = choice in ("auto", "none", "required") or (choice == "any" and choice not in known)
        kept = {key: value for key, value in (draft.choice or {}).items() if key == "parallel"}
        draft.choice = kept | ({"type": choice} if is_mode else {"type": "tool", "toolName": choice})


def _send(store: "Store", prepared: "Prepared", repeat: int, as_json: bool) -> None:
    from raindrop_playground.replay import send

    results: list[Json] = []
    for _ in range(repeat):
        run = send(store, prepared)
        try:
            done = run.wait()
        finally:
            run.cancel()  # after Ctrl-C, this stores what has arrived
        results.append({key: value for key, value in done.items() if key != "type"})
        if not as_json:
            say("\n".join(_describe(done)))
        if done["error"]:
            notice(f"error: {done['error']}")
    if as_json:
        print_json(results)
    elif repeat > 1:
        chosen = Counter(name for done in results for name in dict.fromkeys(done["called"] or [_no_call(done)]))
        say("\n".join(["", *(f"{count}/{repeat}  {safe(name)}" for name, count in chosen.most_common())]))
    if any(done["error"] or done["outcome"] != "complete" for done in results):
        raise typer.Exit(1)


def _no_call(done: Json) -> str:
    return "(no tool)" if done["outcome"] == "complete" else f"({done['outcome']})"


def _describe(done: Json) -> Iterator[str]:
    tokens = [
        f"{done['usage'][f'{way}put_tokens']} tokens {way}"
        for way in ("in", "out")
        if f"{way}put_tokens" in done["usage"]
    ]
    yield "  ".join([done["id"] or "(not stored)", done["outcome"], f"{done['seconds']:.2f} s", *tokens])
    for part in (done["message"] or {}).get("parts", ()):
        if part["type"] == "text" and part["content"]:
            yield "  " + safe(part["content"], lines=True).replace("\n", "\n  ")
        elif part["type"] in ("tool_call", "server_tool_call"):
            yield "  " + safe(f"{part['name']}({dumps(part['arguments']) if 'arguments' in part else ''})")
