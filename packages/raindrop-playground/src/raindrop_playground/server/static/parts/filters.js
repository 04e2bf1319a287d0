// Filters and paging, both kept in the URL.
import { html, useEffect, useState } from "../vendor/preact.js";
import { quoted } from "../lib/commands.js";
import { here, setQuery } from "../lib/router.js";

const AGES = { "": "Any time", "15m": "Last 15 minutes", "1h": "Last hour", "1d": "Last day", "7d": "Last week" };
const FIELDS = {
  called: "called tool",
  tool: "tool",
  agent: "agent",
  model: "model",
  provider: "provider",
  user: "user",
  conversation: "conversation",
  event: "event",
  service: "service",
  release: "release",
  environment: "environment",
};
const SWITCHES = {
  failed: ["Failed", "The call failed, or one of its tools did"],
  invalid: ["Invalid arguments", "The model's arguments broke the tool's schema"],
  expected: ["Expected", "Somebody has marked what the call should have done"],
  replays: ["Replays", "Include replays"],
};
// These come only from links and typed addresses.
const LINKED = ["until", "trace", "run", "replay_of"];
const ALWAYS_SHOWN = ["called", "agent", "failed"];

export const conditions = (query) =>
  Object.fromEntries(
    ["search", "since", ...Object.keys({ ...FIELDS, ...SWITCHES }), ...LINKED]
      .filter((name) => query[name])
      .map((name) => [name, query[name]]),
  );

/** The filters in force, as options of `raindrop trial`, where `--model` and `--provider` would be part of the change. */
export const trialOptions = (query) =>
  Object.entries(conditions(query)).map(([name, value]) => {
    const option = name === "model" || name === "provider" ? `--from-${name}` : `--${name}`;
    return name in SWITCHES ? option : `${option}=${quoted(value)}`;
  });

const apply = (name, value) => setQuery({ [name]: value.trim(), cursor: null });

/** Takes effect on Enter, on leaving the field, and on clearing it: half a name would match nothing. */
function Filter({ name, value, ...attributes }) {
  const [typed, setTyped] = useState(value);
  useEffect(() => setTyped(value), [value]);
  const type = ({ target }) => {
    setTyped(target.value);
    if (!target.value) apply(name, "");
  };
  return html`<input
    type="search"
    spellcheck=${false}
    list=${name === "tool" || name === "called" ? "tool-names" : null}
    value=${typed}
    onInput=${type}
    onChange=${({ target }) => apply(name, target.value)}
    ...${attributes}
  />`;
}

/** The commonest filters and those in force, and the others on request. `without` names those that a page lacks. */
export function Filters({ query, without = [] }) {
  const [open, setOpen] = useState(false);
  const shown = (name) => query[name] || (!without.includes(name) && (open || ALWAYS_SHOWN.includes(name)));
  // A narrow screen shows only the filters in force, until it is asked for more.
  const classes = (name) => (query[name] ? "set" : open ? "" : "optional");
  const fields = [...Object.keys(FIELDS).filter(shown), ...LINKED.filter((name) => query[name])];
  const ages = { ...AGES, [query.since ?? ""]: AGES[query.since ?? ""] ?? `Since ${query.since}` };
  return html`<div class="filters" role="group" aria-label="Filters">
    <${Filter}
      name="search"
      value=${query.search ?? ""}
      class="search ${query.search ? "set" : ""}"
      aria-label="Search"
      placeholder="Search prompts, answers and results"
    />
    ${fields.map((name) => {
      const label = FIELDS[name] ?? name;
      return html`<label key=${name} class="filter ${classes(name)}">
        <span class="muted">${label}</span>
        <${Filter} name=${name} value=${query[name] ?? ""} aria-label="Filter by ${label}" />
      </label>`;
    })}
    <select
      class=${classes("since")}
      aria-label="Time"
      value=${query.since ?? ""}
      onChange=${({ target }) => apply("since", target.value)}
    >
      ${Object.entries(ages).map(([age, label]) => html`<option value=${age}>${label}</option>`)}
    </select>
    ${Object.keys(SWITCHES)
      .filter(shown)
      .map(
        (name) =>
          html`<label key=${name} class="filter ${classes(name)}" title=${SWITCHES[name][1]}>
            <input
              type="checkbox"
              checked=${query[name] === "true"}
              onChange=${({ target }) => apply(name, target.checked ? "true" : "")}
            />
            ${SWITCHES[name][0]}
          </label>`,
      )}
    <button aria-expanded=${open} onClick=${() => setOpen(!open)}>${open ? "Fewer filters" : "More filters"}</button>
  </div>`;
}

export const Pager = ({ query, next }) =>
  (query.cursor || next) &&
  html`<nav class="row pager" aria-label="Pages">
    ${query.cursor && html`<a class="button" href=${here({ cursor: null })}>Newest</a>`}
    ${next && html`<a class="button" href=${here({ cursor: next })}>Older</a>`}
  </nav>`;
