// Filters and paging, both kept in the URL.
import { html, useEffect, useState } from "../vendor/preact.js";
import { here, setQuery } from "../lib/router.js";

const AGES = { "": "Any time", "15m": "Last 15 minutes", "1h": "Last hour", "1d": "Last day", "7d": "Last week" };
const FIELDS = {
  called: "called tool",
  tool: "tool",
  model: "model",
  provider: "provider",
  user: "user",
  conversation: "conversation",
  event: "event",
};
const SWITCHES = {
  replays: ["Replays", "Include replays"],
};
// These come only from links and typed addresses.
const LINKED = ["until", "trace", "run", "replay_of"];
const ALWAYS_SHOWN = ["called", "model"];

export const conditions = (query) =>
  Object.fromEntries(
    ["since", ...Object.keys({ ...FIELDS, ...SWITCHES }), ...LINKED]
      .filter((name) => query[name])
      .map((name) => [name, query[name]]),
  );

const apply = (name, value) => setQuery({ [name]: value.trim(), cursor: null });

/** Takes effect on Enter, on leaving the field, and on clearing it: half a name would match nothing. */
function Filter({ name, label, value, class: classes }) {
  const [typed, setTyped] = useState(value);
  useEffect(() => setTyped(value), [value]);
  const type = ({ target }) => {
    setTyped(target.value);
    if (!target.value) apply(name, "");
  };
  return html`<label class="filter ${classes}">
    <span class="muted">${label}</span>
    <input
      type="search"
      aria-label="Filter by ${label}"
      spellcheck=${false}
      list=${name === "tool" || name === "called" ? "tool-names" : null}
      value=${typed}
      onInput=${type}
      onChange=${({ target }) => apply(name, target.value)}
    />
  </label>`;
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
    ${fields.map((name) => html`<${Filter} key=${name} name=${name} label=${FIELDS[name] ?? name} value=${query[name] ?? ""} class=${classes(name)} />`)}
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
