import { html, useState } from "../vendor/preact.js";
import { duration, number } from "../lib/format.js";
import { here } from "../lib/router.js";
import { useReveal } from "./common.js";
import { useRoving } from "./roving.js";
import { toolCount, Verdict } from "./verdicts.js";

const SHOWN_SPANS = 300;
const DEEPEST = 8;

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
  const { added = [], removed = [], changed = [] } = changes ?? {};
  return html`
    <span class=${call.tools ? "muted" : "toned warn"}>${call.tools ? toolCount(call.tools) : "unknown"}</span>
    ${added.length > 0 && html`<span class="toned good" title="Added: ${added.join(", ")}">+${added.length}</span>`}
    ${removed.length > 0 && html`<span class="toned bad" title="Removed: ${removed.join(", ")}">−${removed.length}</span>`}
    ${changed.length > 0 && html`<span class="toned warn" title="Changed: ${changed.map(({ name }) => name).join(", ")}">~${changed.length}</span>`}
  `;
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
          <span
            class=${span.call ? "row" : "row alone"}
            style=${{ paddingLeft: `${Math.min(depth, DEEPEST) * 0.75}rem` }}
          >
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
        </a>`,
    )}
    ${shown.length < rows.length && html`<button class="link" onClick=${() => setAll(true)}>Show all ${number(rows.length)} spans</button>`}
  </nav>`;
}
