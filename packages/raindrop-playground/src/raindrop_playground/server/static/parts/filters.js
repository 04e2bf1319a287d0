// Filters and paging, both kept in the URL.
import { html, useEffect, useState } from "../vendor/preact.js";
import { here, setQuery } from "../lib/router.js";

const AGES = { "": "Any time", "15m": "Last 15 minutes", "1h": "Last hour", "1d": "Last day", "7d": "Last week" };
const FIELDS = ["tool", "model", "user", "conversation", "event"];
const LINKED = ["until", "provider", "called", "trace", "run", "replay_of"];

export const conditions = (query) =>
  Object.fromEntries(
    ["since", "replays", ...FIELDS, ...LINKED].filter((name) => query[name]).map((name) => [name, query[name]]),
  );
export const filtered = (query) => Object.keys(conditions(query)).length > 0;

const apply = (name, value) => setQuery({ [name]: value.trim(), cursor: null });

/** Takes effect on Enter, on leaving the field, and on clearing it: half a name would match nothing. */
function Filter({ name, value }) {
  const [typed, setTyped] = useState(value);
  useEffect(() => setTyped(value), [value]);
  return html`<input
    type="search"
    aria-label="Filter by ${name}"
    placeholder=${name}
    title=${name}
    spellcheck=${false}
    list=${name === "tool" ? "tool-names" : null}
    value=${typed}
    onInput=${({ target }) => (setTyped(target.value), target.value || apply(name, ""))}
    onChange=${({ target }) => apply(name, target.value)}
  />`;
}

export function Filters({ query, without }) {
  const [open, setOpen] = useState(false);
  const shown = [...FIELDS.filter((name) => name !== without || query[name]), ...LINKED.filter((name) => query[name])];
  const ages = { ...AGES, [query.since ?? ""]: AGES[query.since ?? ""] ?? `Since ${query.since}` };
  return html`
    <button class="narrow-only" aria-expanded=${open} onClick=${() => setOpen(!open)}>
      Filters${filtered(query) && " •"}
    </button>
    <div class=${open ? "filters open" : "filters"} role="group" aria-label="Filters">
      ${shown.map((name) => html`<${Filter} key=${name} name=${name} value=${query[name] ?? ""} />`)}
      <select aria-label="Time" value=${query.since ?? ""} onChange=${({ target }) => apply("since", target.value)}>
        ${Object.entries(ages).map(([age, label]) => html`<option value=${age}>${label}</option>`)}
      </select>
    </div>
  `;
}

export const Pager = ({ query, next }) =>
  (query.cursor || next) &&
  html`<nav class="row pager" aria-label="Pages">
    ${query.cursor && html`<a class="button" href=${here({ cursor: null })}>Newest</a>`}
    ${next && html`<a class="button" href=${here({ cursor: next })} onClick=${() => scrollTo(0, 0)}>Older</a>`}
  </nav>`;

export function Nothing({ query, status }) {
  if (filtered(query) || query.cursor)
    return html`<p class="panel placeholder">
      Nothing matches. Filters match whole names. <a href=${location.pathname}>Clear them</a>
    </p>`;
  const ways = {
    "Record a Python program, unchanged": "raindrop run app.py",
    "Or record from your own code": "raindrop.init(store=True)",
    "Or record a program in any language": "raindrop proxy -- node agent.js",
    "Or send OpenTelemetry spans here": `OTEL_EXPORTER_OTLP_ENDPOINT=${location.origin}`,
  };
  return html`<div class="panel welcome stack">
    <h1>No calls yet</h1>
    <p class="muted">They appear here as soon as they reach <code>${status.location}</code>.</p>
    ${
      status.writable &&
      Object.entries(ways).map(
        ([way, code]) =>
          html`<div class="field">
            <span>${way}</span>
            <pre class="well">${code}</pre>
          </div>`,
      )
    }
    <p>You can also <a href="/playground">start from nothing in the playground</a>.</p>
  </div>`;
}
