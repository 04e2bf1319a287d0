import { html } from "../vendor/preact.js";
import { command } from "../lib/commands.js";
import { compact, contains, count, dollars, number, percent } from "../lib/format.js";
import { link, setQuery, whyLink } from "../lib/router.js";
import { Chart, tone } from "../parts/chart.js";
import { Meter, Name, Notice, useTitle } from "../parts/common.js";
import { conditions, Filters, trialOptions } from "../parts/filters.js";
import { Live } from "../parts/live.js";
import { Nothing } from "../parts/nothing.js";
import { Commonest } from "../parts/outcomes.js";
import { ServerTotals } from "../parts/servers.js";

const COLUMNS = {
  offered: ["Offered", "Model calls whose captured list held it"],
  listed: ["Listed", "Model calls whose catalog or override held it"],
  called: ["Called", "Times that the model called it"],
  failed: ["Failed", "Calls to it whose span or result holds an error"],
  repeated: ["Repeated", "Calls that the model had already made, with the same arguments"],
  invalid_arguments: ["Invalid", "Calls whose arguments broke the schema that was offered"],
  never_offered: ["Unoffered", "Calls by a model that did not have it"],
  versions: ["Versions", "Distinct definitions"],
  estimated_tokens_each: ["Size (est.)", "Estimated tokens in its latest definition"],
  estimated_tokens: ["Tokens (est.)", "Estimated tokens spent on offering it"],
  cost_usd: ["Cost (est.)", "Its share of what the calls cost, at the cached rate where the list was cached"],
};
const ESSENTIAL = ["offered", "called", "estimated_tokens"];
const FAULTS = ["failed", "invalid_arguments", "never_offered"];
const SHOWN_FAILING = 3;
const SHOWN_ROWS = 500;

const isFrom = (tool, server) => tool.server === server || tool.possible_servers.includes(server);
const found = (tools, { find = "", server }) =>
  tools.filter((tool) => contains(tool.name, find) && (!server || isFrom(tool, server)));
const figure = (tool, name) => (name === "cost_usd" ? dollars : number)(tool[name]);

function Source({ tool: { server, possible_servers: possible } }) {
  const source = server ?? possible.map((name) => `${name}?`).join(" or ");
  return source && html` <span class="muted" title="MCP server">${source}</span>`;
}

function Table({ tools, measure, query, href }) {
  const sort = Object.hasOwn(COLUMNS, query.sort) ? query.sort : measure;
  const columns = Object.keys(COLUMNS).filter((name) => ESSENTIAL.includes(name) || tools.some((tool) => tool[name]));
  const classes = (name) => (["called", "failed", measure].includes(name) ? "figure" : "figure optional");
  const rows = found(tools, query).toSorted((a, b) => b[sort] - a[sort]);
  const costliest = Math.max(...tools.map((tool) => tool[measure])) || 1;
  return html`<div class="panel scroll">
    <table class="usage">
      <thead>
        <tr>
          <th>
            <input
              type="search"
              aria-label="Search tools"
              placeholder="Search tools"
              value=${query.find ?? ""}
              onInput=${({ target }) => setQuery({ find: target.value }, { replace: true })}
            />
          </th>
          ${columns.map(
            (name) =>
              html`<th
                class=${classes(name)}
                title=${COLUMNS[name][1]}
                aria-sort=${name === sort ? "descending" : null}
              >
                <button class="plain" onClick=${() => setQuery({ sort: name })}>${COLUMNS[name][0]}</button>
              </th>`,
          )}
          <td class="optional" />
        </tr>
      </thead>
      <tbody>
        ${rows.slice(0, SHOWN_ROWS).map(
          (tool) =>
            html`<tr key=${tool.name}>
              <td class="wide">
                <a data-row href=${href(tool)}><${Name} name=${tool.name} /></a><${Source} tool=${tool} />
                <${Commonest} of=${tool} most=${1} />
              </td>
              ${columns.map((name) => html`<td class="${classes(name)} ${tool[name] ? (FAULTS.includes(name) ? "toned bad" : "") : "muted"}">${figure(tool, name)}</td>`)}
              <td class="optional cost">
                <${Meter} share=${tool[measure] / costliest} tone=${tone(tool)} />
              </td>
            </tr>`,
        )}
      </tbody>
    </table>
    ${rows.length === 0 && html`<p class="placeholder">No tool matches.</p>`}
    ${rows.length > SHOWN_ROWS && html`<p class="placeholder">Search to see the other ${number(rows.length - SHOWN_ROWS)}.</p>`}
  </div>`;
}

function spending({ calls, unknown_calls: unknown, estimated_tokens: tokens, ...usage }) {
  const { cost_usd: cost, calls_cost_usd: whole, unpriced_calls: unpriced, unpriced_models: models } = usage;
  const sentences = [
    `Definitions took an estimated ${compact(tokens)} tokens over ${count(calls, "call")}.`,
    cost != null && `That is ${dollars(cost)} of the ${dollars(whole)} that the calls cost.`,
    unpriced > 0 &&
      `The price of ${count(unpriced, "call")} is unknown${models.length ? ` (${models.join(", ")})` : ""}.`,
    unknown > 0 && `The list is unknown in ${count(unknown, "call")}.`,
    usage.unrecorded_answers > 0 &&
      `The answers of ${count(usage.unrecorded_answers, "call")} were not recorded, and may have called any tool.`,
  ];
  return sentences.filter(Boolean).join(" ");
}

function Idle({ usage: { never_called: idle, estimated_tokens: tokens }, query, status }) {
  if (!idle.estimated_tokens) return null;
  const cost = idle.cost_usd == null ? "" : `, or ${dollars(idle.cost_usd)}`;
  return html`<p class="muted">
    Tools that were never called took ${percent(idle.estimated_tokens, tokens)} of those tokens${cost}. To test dropping
    them:${" "}<code class="command"
      >${command("trial", status, ["--only-called", ...trialOptions(query)].join(" "))}</code
    >
  </p>`;
}

function Usage({ usage, query, status }) {
  const { tools, servers } = usage;
  // Dollars that leave a model's calls out would make its tools look cheap.
  const measure = usage.cost_usd != null && usage.unpriced_models.length === 0 ? "cost_usd" : "estimated_tokens";
  const href = (tool) => whyLink(tool.name, conditions(query));
  const idle = tools.filter((tool) => !tool.called);
  const failing = tools.filter((tool) => tool.failed).toSorted((a, b) => b.failed - a.failed);
  return html`
    <div class="panel">
      <section class="stack">
        <p class="headline">
          ${idle.length ? `${number(idle.length)} of ${count(tools.length, "tool")} ${idle.length === 1 ? "was" : "were"} never ${usage.unrecorded_answers ? "seen to be " : ""}called.` : tools.length ? "Every tool was called." : "No tools were recorded."}
        </p>
        <p class="muted">${spending(usage)}</p>
        <${Idle} usage=${usage} query=${query} status=${status} />
        ${failing.slice(0, SHOWN_FAILING).map(
          (tool) =>
            html`<${Notice} tone="bad"
              ><a href=${href(tool)}><${Name} name=${tool.name} /></a> failed in ${number(tool.failed)} of
              ${count(tool.called, "call")}.<//
            >`,
        )}
        ${tools.length > 0 && html`<${Chart} tools=${found(tools, query)} measure=${measure} href=${href} />`}
      </section>
    </div>
    ${servers.length > 0 && html`<${ServerTotals} servers=${servers} chosen=${query.server} />`}
    ${tools.length > 0 && html`<${Table} tools=${tools} measure=${measure} query=${query} href=${href} />`}
  `;
}

export function Tools({ query, status }) {
  useTitle("Tools");
  return html`<div class="page">
    <header class="page-head">
      <h1 class="grow">Tools</h1>
    </header>
    <${Filters} query=${query} without=${["tool", "replays"]} />
    <${Live} path=${link("/api/tools", conditions(query))}>
      ${(usage) => (usage.calls ? html`<${Usage} usage=${usage} query=${query} status=${status} />` : html`<${Nothing} query=${query} status=${status} />`)}
    <//>
  </div>`;
}
