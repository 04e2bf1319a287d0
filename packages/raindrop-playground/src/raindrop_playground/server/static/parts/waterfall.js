import { html, useState } from "../vendor/preact.js";
import { duration, number } from "../lib/format.js";
import { here } from "../lib/router.js";
import { Name, useReveal } from "./common.js";
import { Ending, TOOL_OUTCOMES } from "./outcomes.js";
import { useRoving } from "./roving.js";
import { toolCount, Verdict } from "./verdicts.js";

const SHOWN_SPANS = 300;
const DEEPEST = 8;

const indent = (depth) => `${Math.min(depth, DEEPEST) * 0.75}rem`;

/** Spans in tree order, each with its depth. One whose parent is missing, or in a cycle, becomes a root. */
function flatten(spans) {
  const children = new Map(spans.map((span) => [span.id, []]));
  for (const span of spans) children.get(span.parent_id)?.push(span);
  const rows = new Map();
  const stack = [...spans.filter((span) => !children.has(span.parent_id)), ...spans].map((span) => [span, 0]).reverse();
  while (stack.length) {
    const [span, depth] = stack.pop();
    if (rows.has(span)) continue;
    rows.set(span, depth);
    for (const child of children.get(span.id).toReversed()) stack.push([child, depth + 1]);
  }
  return [...rows];
}

function Tools({ call, changes }) {
  const { added = [], removed = [], changed = [], moves = [] } = changes ?? {};
  return html`
    <span class=${call.tools ? "muted" : "toned warn"}>${call.tools ? toolCount(call.tools) : "unknown"}</span>
    ${added.length > 0 && html`<span class="toned good" title="Added: ${added.join(", ")}">+${added.length}</span>`}
    ${removed.length > 0 && html`<span class="toned bad" title="Removed: ${removed.join(", ")}">−${removed.length}</span>`}
    ${changed.length > 0 && html`<span class="toned warn" title="Changed: ${changed.map(({ name }) => name).join(", ")}">~${changed.length}</span>`}
    ${moves.length > 0 && html`<span class="muted" title="Moved: ${moves.map(({ name }) => name).join(", ")}">↕${moves.length}</span>`}
  `;
}

/** What a model call chose. A tool that has a span and returned is left to that span's own row. */
function Chosen({ span: { call, tool_calls }, depth }) {
  const uses = tool_calls.filter(({ seconds, outcome }) => seconds == null || outcome !== "returned");
  if (!uses.length && !call.ending) return null;
  return html`<span class="chosen row wrapping" style=${{ marginLeft: indent(depth) }}>
    ${uses.map(({ name, outcome, repeated }) => {
      const { tone, label } = TOOL_OUTCOMES[outcome];
      const said = html`<span class=${tone ? `toned ${tone}` : "muted"}>${label}${repeated && ", repeated"}</span>`;
      return html`<span><${Name} name=${name} /> ${said}</span>`;
    })}
    <${Ending} ending=${call.ending} />
  </span>`;
}

export function Waterfall({ trace, steps, selected, verdicts }) {
  const [all, setAll] = useState(false);
  const box = useReveal("[aria-current]", selected.id);
  useRoving(box);
  const rows = flatten(trace.spans);
  const shown = all ? rows : rows.slice(0, Math.max(SHOWN_SPANS, rows.findIndex(([span]) => span === selected) + 20));
  const numbers = new Map(steps.map((span, index) => [span, index + 1]));
  const share = (seconds) => `${(100 * Math.max(0, seconds)) / (trace.seconds || 1)}%`;
  return html`<nav ref=${box} class="panel waterfall" aria-label="Spans">
    ${shown.map(
      ([span, depth]) =>
        html`<a
          key=${span.id}
          data-row
          data-item
          href=${here({ span: span.id })}
          aria-current=${span === selected ? "true" : null}
        >
          <span class=${span.call ? "row" : "row alone"} style=${{ paddingLeft: indent(depth) }}>
            <span class="step ${span.kind}" title=${span.kind}>${numbers.get(span)}</span>
            <span class="label ${span.error == null ? "" : "toned bad"}" title=${span.name}
              >${span.call?.model ?? span.name.replace(`.${span.kind}`, "")}</span
            >
          </span>
          ${span.call && html`<span class="row aside">${verdicts[span.id] ? html`<${Verdict} verdict=${verdicts[span.id].verdict} />` : html`<${Tools} call=${span.call} changes=${span.changes} />`}</span>`}
          <span class="track"
            ><span
              class="${span.kind} ${span.error == null ? "" : "failed"}"
              style=${{ left: share(span.offset), width: share(span.seconds) }}
          /></span>
          <span class="figure muted">${duration(span.seconds * 1000)}</span>
          ${span.call && html`<${Chosen} span=${span} depth=${depth} />`}
        </a>`,
    )}
    ${shown.length < rows.length && html`<button class="link" onClick=${() => setAll(true)}>Show all ${number(rows.length)} spans</button>`}
  </nav>`;
}
