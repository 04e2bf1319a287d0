// How one list of tools differs from another.
import { html } from "../vendor/preact.js";
import { Badge, Fold, Name } from "./common.js";
import { Text } from "./messages.js";
import { Names } from "./verdicts.js";

const SHOWN_NAMES = 12;
const OPEN_UP_TO = 3;
const CLASS_TONES = { breaking: "bad", additive: "good", wording: "info" };

const typeOf = (value) => (value === null ? "null" : Array.isArray(value) ? "array" : typeof value);

export const isSame = (diff) =>
  ["added", "removed", "changed", "moves", "metadata", "key_order"].every((kind) => diff[kind].length === 0);

const Words = ({ words }) =>
  html`<div class="text words">
    ${words.map(({ kind, text }) => ({ removed: html`<del>${text}</del>`, added: html`<ins>${text}</ins>` })[kind] ?? text)}
  </div>`;

function Change({ change: { path, kind, before, after, words } }) {
  // Text is shown in its quotes here, or "5" would look like 5.
  const side = (value) => html`<${Text} code value=${typeof value === "string" ? JSON.stringify(value) : value} />`;
  const retyped = kind === "changed" && typeOf(before) !== typeOf(after);
  return html`<div class="change">
    <code class="muted">${path}${retyped && ` (${typeOf(before)} to ${typeOf(after)})`}</code>
    ${
      words
        ? html`<${Words} words=${words} />`
        : html`${kind !== "added" && html`<del>${side(before)}</del>`}${kind !== "removed" && html`<ins>${side(after)}</ins>`}`
    }
  </div>`;
}

const Line = ({ label, children }) => html`<div class="row top"><span class="role">${label}</span>${children}</div>`;

export function Changed({ label, tool, open }) {
  const summary = html`<${Name} name=${tool.name} /> <${Badge} tone=${CLASS_TONES[tool.class]}>${tool.class}<//>`;
  return html`<${Line} label=${label}>
    <${Fold} class="grow" open=${open} summary=${summary}>
      ${tool.changes.map((change) => html`<${Change} change=${change} />`)}
    <//>
  <//>`;
}

export const namesLine = (label, list, tone) =>
  list.length > 0 && html`<${Line} label=${label}><${Names} names=${list} most=${SHOWN_NAMES} tone=${tone} /><//>`;

export function Changes({ diff: { added, removed, changed, moves, metadata, key_order } }) {
  return html`<div class="changes stack">
    ${namesLine("Added", added, "good")} ${namesLine("Removed", removed, "bad")}
    ${changed.map((tool) => html`<${Changed} label="Changed" tool=${tool} open=${changed.length <= OPEN_UP_TO} />`)}
    ${namesLine(
      "Moved",
      moves.map(({ name, before, after }) => `${name} ${before + 1} → ${after + 1}`),
    )}
    ${namesLine("Key order", key_order)} ${metadata.map((tool) => html`<${Changed} label="Metadata" tool=${tool} />`)}
  </div>`;
}
