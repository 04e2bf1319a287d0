import { html } from "../vendor/preact.js";
import { cost, duration, moment, number } from "../lib/format.js";
import { callLink, link } from "../lib/router.js";
import { Badge, openRow, useTitle } from "../parts/common.js";
import { Expected } from "../parts/expectation.js";
import { conditions, Filters, Pager } from "../parts/filters.js";
import { Live } from "../parts/live.js";
import { Nothing } from "../parts/nothing.js";
import { Outcome } from "../parts/outcomes.js";
import { CaptureBadge, Names, NEVER_OFFERED, toolCount, Verdict } from "../parts/verdicts.js";

const CostHeads = () =>
  html`<th class="spare">User</th>
    <th class="figure optional">Tokens</th>
    <th class="figure optional">Cost</th>
    <th class="figure optional">Took</th>`;

const CostCells = ({ user, input_tokens: input, output_tokens: output, seconds, ...priced }) => html`
  <td class="spare muted"><div class="clip name">${user}</div></td>
  <td class="figure optional">${input + output > 0 && `${number(input ?? 0)} → ${number(output ?? 0)}`}</td>
  <td class="figure optional ${priced.cost_usd == null ? "muted" : ""}">${cost(priced)}</td>
  <td class="figure optional">${duration(seconds * 1000)}</td>
`;

const Offered = ({ call }) =>
  html`<span class="row" title=${call.tools?.join(", ")}>
    ${call.tools && html`<span class=${call.tools.length ? "" : "muted"}>${toolCount(call.tools)}</span>`}
    ${call.capture !== "exact" && html`<${CaptureBadge} call=${call} />`}
  </span>`;

const Prompt = ({ text, children }) =>
  html`<td class="wide prompt-cell">
    <span class="row">${children}<span class="clip grow" title=${text}>${text}</span></span>
  </td>`;

function judgedMark({ verdict, reason, failed_tools }, tool) {
  if (verdict === "called" && reason === NEVER_OFFERED) return "never_offered";
  return failed_tools?.includes(tool) ? "failed" : verdict;
}

/** With a `tool`, the calls are those of `why`, and each shows its verdict. */
export const CallTable = ({ calls, tool }) =>
  html`<div class="panel scroll">
    <table class="list">
      <thead>
        <tr>
          <th>Time</th>
          ${tool && html`<th>Verdict</th>`}
          <th>Prompt</th>
          <th>Called</th>
          <th>Offered</th>
          <th>${calls.some((call) => call.agent) ? "Agent and model" : "Model"}</th>
          ${!tool && html`<${CostHeads} />`}
        </tr>
      </thead>
      <tbody>
        ${calls.map(
          (call) =>
            html`<tr key=${call.trace_id + call.id} onClick=${openRow}>
              <td><a class="time" data-row href=${callLink(call, tool)}>${moment(call.start)}</a></td>
              ${tool && html`<td title=${call.reason}><${Verdict} verdict=${judgedMark(call, tool)} /></td>`}
              <${Prompt} text=${call.prompt}><${Outcome} call=${call} /><${Expected} call=${call} /><//>
              <td><${Names} names=${call.called} failed=${call.failed_tools} most=${2} tone="good" /></td>
              <td><${Offered} call=${call} /></td>
              <td>
                <div class="clip name" title=${[call.agent, call.provider, call.model].filter(Boolean).join(" · ")}>
                  ${call.agent && `${call.agent} `}<span class="muted">${call.model ?? "unnamed model"}</span>
                </div>
              </td>
              ${!tool && html`<${CostCells} ...${call} />`}
            </tr>`,
        )}
      </tbody>
    </table>
  </div>`;

const TraceTable = ({ traces, tool }) =>
  html`<div class="panel scroll">
    <table class="list">
      <thead>
        <tr>
          <th>Time</th>
          <th>Prompt</th>
          <th>Trace</th>
          <th class="figure">Calls</th>
          <th>Called</th>
          <th class="spare">Models</th>
          <${CostHeads} />
        </tr>
      </thead>
      <tbody>
        ${traces.map(
          (trace) =>
            html`<tr key=${trace.id} onClick=${openRow}>
              <td><a class="time" data-row href=${link(`/traces/${trace.id}`, { tool })}>${moment(trace.start)}</a></td>
              <${Prompt} text=${trace.prompt}>
                ${trace.replay && html`<${Badge} tone="info">replay<//>`}${trace.failed && html`<${Badge} tone="bad">failed<//>`}
              <//>
              <td><div class="clip name" title=${trace.name}>${trace.name}</div></td>
              <td class="figure calls">${number(trace.call_count)}</td>
              <td><${Names} names=${trace.called} tone="good" /></td>
              <td class="spare muted"><div class="clip name">${trace.models.join(", ")}</div></td>
              <${CostCells} ...${trace} />
            </tr>`,
        )}
      </tbody>
    </table>
  </div>`;

function List({ title, path, query, status, table }) {
  useTitle(title);
  return html`<div class="page">
    <header class="page-head"><h1>${title}</h1></header>
    <${Filters} query=${query} />
    <${Live} path=${link(path, { ...conditions(query), cursor: query.cursor })}>
      ${({ items, next }) => (items.length ? html`${table(items)}<${Pager} query=${query} next=${next} />` : html`<${Nothing} query=${query} status=${status} />`)}
    <//>
  </div>`;
}

export const Calls = (page) =>
  html`<${List}
    ...${page}
    title="Calls"
    path="/api/calls"
    table=${(calls) => html`<${CallTable} calls=${calls} />`}
  />`;

export const Traces = (page) =>
  html`<${List}
    ...${page}
    title="Traces"
    path="/api/traces"
    table=${(traces) => html`<${TraceTable} traces=${traces} tool=${page.query.tool} />`}
  />`;
