// For each agent and MCP server, when its list of tools changed, in which release, and what that did to the cache.
import { html } from "../vendor/preact.js";
import { useApi } from "../lib/api.js";
import { count, moment } from "../lib/format.js";
import { callLink, here, link } from "../lib/router.js";
import { CacheBreak, CacheSummary } from "../parts/cache.js";
import { Changes } from "../parts/changes.js";
import { Badge, Notice, useTitle } from "../parts/common.js";
import { conditions, Filters } from "../parts/filters.js";
import { Live } from "../parts/live.js";
import { NoSuchTool, Nothing } from "../parts/nothing.js";
import { Names, toolCount } from "../parts/verdicts.js";

const SHOWN_CHANGES = 5;
const MOST_CHANGES = 1000;
const MOST_BREAKS = 1000;
const CHECKED_AT_ONCE = 20_000;
const HOUR_MS = 3_600_000;

function Release({ now, before, first }) {
  if (!now) return null;
  if (!first && before === now) return html`<span class="muted">within ${now}</span>`;
  return html`<${Badge} tone="info">${before ? `${before} → ${now}` : now}<//>`;
}

/** An entry has a `change` of the list, a cache that was `broken`, or both. */
function Entry({ href, start, change, broken }) {
  const first = change && !change.changes;
  return html`<li class="stack ${broken ? "broken" : ""}">
    <div class="row wrapping">
      <a data-row href=${href}>${moment(start)}</a>
      ${
        change &&
        html`<${Release}
            now=${change.release ?? change.version}
            before=${change.previous_release ?? change.previous_version}
            first=${first}
          />
          <span class="muted">${first ? "first seen, with " : ""}${toolCount(change.tools)}</span>`
      }
    </div>
    ${change && (first ? html`<${Names} names=${change.tools} most=${8} />` : html`<${Changes} diff=${change.changes} />`)}
    ${broken && html`<${CacheBreak} broken=${broken} />`}
  </li>`;
}

function Timeline({ name, details, entries, more, limit }) {
  const longer = here({ limit: Math.min(MOST_CHANGES, limit * 5) });
  return html`<section class="panel stack" aria-label=${name}>
    <h2 class="title">${name} <span class="muted">${details.filter(Boolean).join(" · ")}</span></h2>
    <ol class="timeline">
      ${entries.map((entry) => html`<${Entry} key=${entry.href} ...${entry} />`)}
    </ol>
    ${more && (limit < MOST_CHANGES ? html`<a href=${longer}>Show earlier changes</a>` : html`<p class="muted">There are earlier changes.</p>`)}
  </section>`;
}

function Agent({ history: { agent, service, environment, calls, changes, more }, breaks, tool, limit }) {
  const entries = new Map();
  const add = ({ call, trace_id, start }, fields) => {
    const href = callLink({ id: call, trace_id }, tool);
    entries.set(href, { ...entries.get(href), href, start, ...fields });
  };
  for (const change of changes) add(change, { change });
  // A break may have no change beside it: its conversation can meet a new list long after the agent first did.
  for (const broken of breaks)
    if (broken.agent === agent && broken.service === service && broken.environment === environment)
      add(broken, { broken });
  const newestFirst = [...entries.values()].sort((a, b) => new Date(b.start) - new Date(a.start));
  return html`<${Timeline}
    name=${agent ?? service ?? "Unnamed agent"}
    details=${[agent && service, environment, count(calls, "call")]}
    entries=${newestFirst.slice(0, limit)}
    more=${more || entries.size > limit}
    limit=${limit}
  />`;
}

function Server({ history: { name, service, environment, changes, more }, limit }) {
  const entries = changes.map((change) => ({ href: `/calls/${change.call}`, start: change.start, change }));
  return html`<${Timeline}
    name=${name}
    details=${["MCP server", service, environment]}
    entries=${entries}
    more=${more}
    limit=${limit}
  />`;
}

/** Finding breaks reads every call, so among many calls it starts a day before the latest change, on the hour. */
function startOfCheck(agents, query) {
  const calls = agents.reduce((sum, agent) => sum + agent.calls, 0);
  const times = agents.flatMap(({ changes }) => changes.slice(0, 1)).map(({ start }) => Date.parse(start));
  if (calls <= CHECKED_AT_ONCE || query.since || query.breaks === "all" || !times.length) return null;
  return new Date((Math.floor(Math.max(...times) / HOUR_MS) - 24) * HOUR_MS).toISOString();
}

function Timelines({ history: { agents, servers }, query, limit }) {
  const tool = query.tool_name;
  const since = startOfCheck(agents, query);
  const cache = useApi(link("/api/cache", { since, ...conditions(query), limit: MOST_BREAKS }));
  const mayBeSlow = since || query.since || query.breaks;
  const lost = !cache.stale && cache.data;
  const breaks = lost ? lost.breaks.filter((each) => !tool || each.tools.includes(tool)) : [];
  return html`
    ${since && html`<p class="muted">Cache breaks are shown from ${moment(since)} on. <a href=${here({ breaks: "all" })}>Check every call</a></p>`}
    ${cache.error && html`<${Notice} tone="bad">Cache breaks cannot be shown: ${cache.error.message}<//>`}
    <div class="with-aside" aria-busy=${cache.stale}>
      <div class="stack">
        ${agents.map((each) => html`<${Agent} history=${each} breaks=${breaks} tool=${tool} limit=${limit} />`)}
        ${servers.map((each) => html`<${Server} history=${each} limit=${limit} />`)}
      </div>
      ${cache.stale && mayBeSlow && html`<p class="loading">Looking for cache breaks…</p>`}
      ${lost && !tool && html`<${CacheSummary} cache=${lost} />`}
    </div>
  `;
}

export function History({ query, status }) {
  useTitle("History");
  const tool = query.tool_name;
  const limit = Number(query.limit) || SHOWN_CHANGES;
  const answer = (history) => {
    if (tool && !history.known)
      return html`<${NoSuchTool} similar=${history.similar} href=${(name) => here({ tool_name: name })} />`;
    if (history.agents.length + history.servers.length === 0)
      return html`<${Nothing} query=${query} status=${status} />`;
    return html`<${Timelines} history=${history} query=${query} limit=${limit} />`;
  };
  return html`<div class="page">
    <header class="page-head">
      <h1 class="grow">${tool ? html`History of <code>${tool}</code>` : "History of each agent's tools"}</h1>
      ${tool && html`<a href=${here({ tool_name: null })}>All tools</a>`}
    </header>
    <${Filters} query=${query} without=${["replays"]} />
    <${Live} path=${link("/api/history", { ...conditions(query), tool_name: tool, limit })}>${answer}<//>
  </div>`;
}
