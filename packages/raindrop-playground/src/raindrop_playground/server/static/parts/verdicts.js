// How the page says what a call proves about its tools. The server decides; these are only the words and marks.
import { html, useState } from "../vendor/preact.js";
import { count } from "../lib/format.js";
import { Badge, Name } from "./common.js";

// The verdicts, and two kinds of "called" that deserve marks of their own.
export const MARKS = {
  called: { tone: "good", label: "Called", sentence: "was called" },
  failed: { tone: "bad", label: "Called, failed", sentence: "was called, and failed" },
  never_offered: { tone: "bad", label: "Called, never offered", sentence: "was called, though it was never offered" },
  not_called: { tone: "info", label: "Offered, not called", sentence: "was offered, and not called" },
  barred: { tone: "warn", label: "Barred or deferred", sentence: "was offered, but barred or deferred" },
  not_offered: { tone: "bad", label: "Not offered", sentence: "was not offered" },
  catalog_only: { tone: "warn", label: "Listed only", sentence: "was listed, but may not have been offered" },
  unknown: { tone: "", label: "Unknown", sentence: "may or may not have been offered" },
};

/** The reason that the server gives with the verdict "called", if the model did not have the tool. */
export const NEVER_OFFERED = "it was never offered";

/** The mark for a tool at a model span, where it has this verdict. */
export function markOf(verdict, tool, span) {
  const uses = span.tool_calls.filter(({ name }) => name === tool);
  if (uses.some((use) => use.never_offered)) return "never_offered";
  return uses.some((use) => use.outcome === "failed") ? "failed" : verdict;
}

const CAPTURES = {
  exact: ["", "Read from the request that was sent."],
  carried: ["", "Carried forward from an earlier request, whose history the provider holds."],
  mirrored: ["", "Rebuilt from another instrumentation's span, which may leave tools out."],
  catalog: ["warn", "A registry of tools. The model may not have had them."],
  override: ["warn", "Declared by the program. The model may have had other tools."],
};

export const Mark = ({ verdict }) => html`<i class="mark ${verdict} ${MARKS[verdict].tone}" aria-hidden="true" />`;

export const Verdict = ({ verdict }) =>
  html`<span class="verdict toned ${MARKS[verdict].tone}"><${Mark} verdict=${verdict} />${MARKS[verdict].label}</span>`;

export function CaptureBadge({ call: { tools, capture, source, unknown } }) {
  if (!tools) return html`<${Badge} tone="warn" title="The list could not be seen.">unknown: ${unknown}<//>`;
  const [tone, title] = CAPTURES[capture] ?? [];
  return html`<${Badge} tone=${tone} title=${title}>${capture}${source && `: ${source}`}<//>`;
}

export const toolCount = (tools) => (tools.length ? count(tools.length, "tool") : "no tools");

/** Those that `failed` are marked, and come first so that they are among the `most` that are shown. */
export function Names({ names, failed, most = 3, tone = "" }) {
  const [all, setAll] = useState(false);
  const distinct = [...new Set([...(failed ?? []), ...names])];
  const shown = all ? distinct : distinct.slice(0, most);
  return html`<span class="names ${tone}">
    ${shown.map((name) => html`<span class=${failed?.includes(name) ? "bad" : ""}><${Name} name=${name} />${failed?.includes(name) && " failed"}</span>`)}
    ${shown.length < distinct.length && html`<button class="link" onClick=${() => setAll(true)}>+${distinct.length - most}</button>`}
  </span>`;
}
