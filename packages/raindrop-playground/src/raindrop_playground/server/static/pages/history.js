// For each agent, when its list of tools changed, in which release, and how.
import { html } from "../vendor/preact.js";
import { count, moment } from "../lib/format.js";
import { callLink, here, link } from "../lib/router.js";
import { Changes } from "../parts/changes.js";
import { Badge, useTitle } from "../parts/common.js";
import { conditions, Filters } from "../parts/filters.js";
import { Live } from "../parts/live.js";
import { NoSuchTool, Nothing } from "../parts/nothing.js";
import { Names, toolCount } from "../parts/verdicts.js";

const SHOWN_CHANGES = 20;
const MOST_CHANGES = 1000;

function Release({ change: { release, previous, previous_release: before } }) {
  if (!release) return null;
  if (previous && before === release) return html`<span class="muted">within ${release}</span>`;
  return html`<${Badge} tone="info">${before ? `${before} → ${release}` : release}<//>`;
}

const Entry = ({ change, tool }) =>
  html`<li class="stack">
    <div class="row wrapping">
      <a data-row href=${callLink({ id: change.call, trace_id: change.trace_id }, tool)}>${moment(change.start)}</a>
      <${Release} change=${change} />
      <span class="muted">${change.previous ? "" : "first seen, with "}${toolCount(change.tools)}</span>
    </div>
    ${change.changes ? html`<${Changes} diff=${change.changes} />` : html`<${Names} names=${change.tools} most=${8} />`}
  </li>`;

function Agent({ history: { agent, service, environment, calls, changes, more }, tool, limit }) {
  const name = agent ?? service ?? "Unnamed agent";
  const details = [agent && service, environment, count(calls, "call")].filter(Boolean);
  const longer = here({ limit: Math.min(MOST_CHANGES, limit * 5) });
  return html`<section class="panel stack" aria-label=${name}>
    <h2 class="title">${name} <span class="muted">${details.join(" · ")}</span></h2>
    <ol class="timeline">
      ${changes.map((change) => html`<${Entry} key=${change.trace_id + change.call} change=${change} tool=${tool} />`)}
    </ol>
    ${more && (limit < MOST_CHANGES ? html`<a href=${longer}>Show earlier changes</a>` : html`<p class="muted">There are earlier changes.</p>`)}
  </section>`;
}

export function History({ query, status }) {
  useTitle("History");
  const tool = query.tool_name;
  const limit = Number(query.limit) || SHOWN_CHANGES;
  const agents = (history) => {
    if (tool && !history.known)
      return html`<${NoSuchTool} similar=${history.similar} href=${(name) => here({ tool_name: name })} />`;
    if (!history.agents.length) return html`<${Nothing} query=${query} status=${status} />`;
    return history.agents.map((each) => html`<${Agent} history=${each} tool=${tool} limit=${limit} />`);
  };
  return html`<div class="page">
    <header class="page-head">
      <h1 class="grow">${tool ? html`History of <code>${tool}</code>` : "History of each agent's tools"}</h1>
      ${tool && html`<a href=${here({ tool_name: null })}>All tools</a>`}
    </header>
    <${Filters} query=${query} without=${["replays"]} />
    <${Live} path=${link("/api/history", { ...conditions(query), tool_name: tool, limit })}>${agents}<//>
  </div>`;
}
