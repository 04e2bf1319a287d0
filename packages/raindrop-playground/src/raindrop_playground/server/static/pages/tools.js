import { html, useLayoutEffect, useRef, useState } from "../vendor/preact.js";
import { compact, contains, count, number, percent } from "../lib/format.js";
import { link, setQuery, whyLink } from "../lib/router.js";
import { Meter, Name, Notice, useTitle } from "../parts/common.js";
import { conditions, Filters } from "../parts/filters.js";
import { Live } from "../parts/live.js";
import { Nothing } from "../parts/nothing.js";
import { Commonest } from "../parts/outcomes.js";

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
};
const ESSENTIAL = ["offered", "called", "estimated_tokens"];
const FAULTS = ["failed", "invalid_arguments", "never_offered"];
const SHOWN_FAILING = 3;
const SHOWN_ROWS = 500;
const PLOT = { height: 230, left: 52, right: 16, top: 36, bottom: 40 };

const tone = (tool) => (tool.failed ? "bad" : tool.called ? "good" : "warn");

/** A logarithmic axis, with a place for zero if a value needs it, and the ticks that fit its range. */
function axis(values, from, to) {
  const most = 1.25 * Math.max(4, ...values);
  const low = Math.floor(Math.log10(Math.min(most, ...values.filter(Boolean))));
  const decades = Math.log10(most) - low || 1;
  const steps = Math.abs(to - from) / decades > 130 ? [1, 2, 5] : [1];
  const gap = values.includes(0) ? 0.25 : 0;
  const at = (value) => from + (to - from) * (value ? gap + ((1 - gap) * (Math.log10(value) - low)) / decades : 0);
  const ticks = Array.from({ length: Math.ceil(decades) }, (_, power) =>
    steps.map((step) => step * 10 ** (low + power)),
  );
  return { at, ticks: [...(gap ? [0] : []), ...ticks.flat().filter((tick) => tick <= most)] };
}

/** Names the costliest points, as far as their labels stay clear of each other and of other points. */
function labels(points, width) {
  const placed = [];
  for (const { tool, x, y } of points.slice(0, 40)) {
    const length = 6.7 * tool.name.length;
    const left = Math.max(PLOT.left, Math.min(x - length / 2, width - length));
    const meets = (other, from, to) => Math.abs(other - (y - 14)) < 12 && from < left + length + 8 && to > left - 8;
    const crowded =
      placed.some((other) => meets(other.y - 14, other.left, other.left + other.length)) ||
      points.some((other) => meets(other.y, other.x, other.x));
    if (!crowded && left + length <= width && placed.length < 10) placed.push({ name: tool.name, left, length, x, y });
  }
  return placed;
}

function Chart({ tools, href }) {
  const box = useRef();
  const [width, setWidth] = useState(800);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => setWidth(entry.contentRect.width));
    observer.observe(box.current);
    return () => observer.disconnect();
  }, []);
  const floor = PLOT.height - PLOT.bottom;
  const x = axis(
    tools.map((tool) => tool.estimated_tokens),
    PLOT.left + 12,
    width - PLOT.right,
  );
  const y = axis([0, ...tools.map((tool) => tool.called)], floor, PLOT.top);
  const points = tools.map((tool) => ({ tool, x: x.at(tool.estimated_tokens), y: y.at(tool.called) }));
  return html`<div ref=${box}>
    <svg
      class="chart"
      width="100%"
      height=${PLOT.height}
      role="group"
      aria-label="Estimated tokens spent on each tool, against the times it was called"
    >
      ${y.ticks.map(
        (tick) =>
          html` <line x1=${PLOT.left} x2=${width} y1=${y.at(tick)} y2=${y.at(tick)} />
            <text x=${PLOT.left - 10} y=${y.at(tick) + 4} text-anchor="end">${tick ? compact(tick) : "never"}</text>`,
      )}
      ${x.ticks.map((tick) => html`<text x=${x.at(tick)} y=${floor + 20} text-anchor="middle">${compact(tick)}</text>`)}
      <text x="0" y="10">Times called</text>
      <text x=${width} y=${PLOT.height - 3} text-anchor="end">Estimated tokens spent on offering it</text>
      ${points.map(
        ({ tool, x, y }) =>
          html`<a href=${href(tool)} tabindex="-1">
            <circle class=${tone(tool)} cx=${x} cy=${y} r="4">
              <title>
                ${`${tool.name}: about ${number(tool.estimated_tokens)} tokens, called ${count(tool.called, "time")}`}
              </title>
            </circle>
          </a>`,
      )}
      ${labels(points, width).map(({ name, left, x, y }) => html`<line class="leader" x1=${x} x2=${x} y1=${y - 4} y2=${y - 10} /><text class="label" x=${left} y=${y - 13}>${name}</text>`)}
    </svg>
  </div>`;
}

function Table({ tools, query, href }) {
  const sort = Object.hasOwn(COLUMNS, query.sort) ? query.sort : "estimated_tokens";
  const columns = Object.keys(COLUMNS).filter((name) => ESSENTIAL.includes(name) || tools.some((tool) => tool[name]));
  const classes = (name) => (ESSENTIAL.includes(name) || name === "failed" ? "figure" : "figure optional");
  const rows = tools.filter(({ name }) => contains(name, query.find ?? "")).toSorted((a, b) => b[sort] - a[sort]);
  const costliest = tools[0].estimated_tokens || 1;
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
                <a data-row href=${href(tool)}><${Name} name=${tool.name} /></a>
                <${Commonest} of=${tool} most=${1} />
              </td>
              ${columns.map((name) => html`<td class="${classes(name)} ${tool[name] ? (FAULTS.includes(name) ? "toned bad" : "") : "muted"}">${number(tool[name])}</td>`)}
              <td class="optional cost">
                <${Meter} share=${tool.estimated_tokens / costliest} tone=${tone(tool)} />
              </td>
            </tr>`,
        )}
      </tbody>
    </table>
    ${rows.length === 0 && html`<p class="placeholder">No tool's name contains that.</p>`}
    ${rows.length > SHOWN_ROWS && html`<p class="placeholder">Search to see the other ${number(rows.length - SHOWN_ROWS)}.</p>`}
  </div>`;
}

function Usage({ usage: { calls, unknown_calls, estimated_tokens, tools }, query }) {
  const href = (tool) => whyLink(tool.name, conditions(query));
  const idle = tools.filter((tool) => !tool.called);
  const failing = tools.filter((tool) => tool.failed).toSorted((a, b) => b.failed - a.failed);
  const wasted = idle.reduce((sum, tool) => sum + tool.estimated_tokens, 0);
  return html`
    <div class="panel">
      <section class="stack">
        <p class="headline">
          ${idle.length ? `${number(idle.length)} of ${count(tools.length, "tool")} ${idle.length === 1 ? "was" : "were"} never called.` : tools.length ? "Every tool was called." : "No tools were recorded."}
        </p>
        <p class="muted">
          Definitions took an estimated ${compact(estimated_tokens)} tokens over
          ${count(calls, "call")}${wasted > 0 && `, ${percent(wasted, estimated_tokens)} of them on tools that were never called`}.
          ${unknown_calls > 0 && ` The list is unknown in ${count(unknown_calls, "call")}.`} Replays are not counted.
        </p>
        ${failing.slice(0, SHOWN_FAILING).map(
          (tool) =>
            html`<${Notice} tone="bad"
              ><a href=${href(tool)}><${Name} name=${tool.name} /></a> failed in ${number(tool.failed)} of
              ${count(tool.called, "call")}.<//
            >`,
        )}
        ${tools.length > 0 && html`<${Chart} tools=${tools.filter(({ name }) => contains(name, query.find ?? ""))} href=${href} />`}
      </section>
    </div>
    ${tools.length > 0 && html`<${Table} tools=${tools} query=${query} href=${href} />`}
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
      ${(usage) => (usage.calls ? html`<${Usage} usage=${usage} query=${query} />` : html`<${Nothing} query=${query} status=${status} />`)}
    <//>
  </div>`;
}
