// How the page says what a trial changes, spends and finds.
import { html } from "../vendor/preact.js";
import { compact, cost, count, number } from "../lib/format.js";
import { Badge, Fold, Notice } from "../parts/common.js";

export const RESULTS = {
  broken: { tone: "bad", meaning: "They did what was expected, and with the change they do not." },
  changed: {
    tone: "bad",
    meaning: "The change alters their decision. If the new one is right, mark it on the recorded call.",
  },
  failed: { tone: "warn", meaning: "The provider gave errors." },
  unfixed: { tone: "warn", meaning: "They still do not do what was expected." },
  fixed: { tone: "good", meaning: "With the change they do what was expected." },
  noisy: { tone: "", meaning: "They vary, but not clearly because of the change." },
  same: { tone: "info", meaning: "They decide as they did." },
};
export const VERDICT_TONES = { pass: "good", fail: "bad", inconclusive: "warn" };

const SHOWN_NOTES = 3;

export const TrialState = ({ trial: { running, verdict } }) =>
  running ? html`<${Badge} tone="info">running<//>` : html`<${Badge} tone=${VERDICT_TONES[verdict]}>${verdict}<//>`;

/** The tokens and dollars that go to each model. */
export const Spending = ({ usage }) =>
  usage.map(
    ({ model, requests, input_tokens: input, output_tokens: output, ...priced }) =>
      html`<p>
        <strong>${model}</strong>: ${count(requests, "request")}, ${compact(input)} tokens in and ${compact(output)}
        out,${" "} ${priced.cost_usd == null ? "at an unknown price" : cost(priced)}
      </p>`,
  );

/** How a trial's calls were chosen, and what the user should know about their requests. */
export function Scope({ estimate: { matched, untouched, duplicates, skipped, notes, tokens_saved: saved } }) {
  const remarks = [
    `${count(matched, "call")} matched.`,
    untouched > 0 && `The change does not touch ${number(untouched)}.`,
    duplicates > 0 && `${number(duplicates)} had the same request as another.`,
    saved !== 0 && `The average list is ${count(Math.abs(saved), "token")} ${saved > 0 ? "shorter" : "longer"}.`,
  ];
  const skips = Object.entries(skipped).map(([reason, calls]) => `${count(calls, "call")} skipped: ${reason}`);
  const notices = [...skips, ...notes].map((line) => html`<${Notice} tone="warn">${line}<//>`);
  const more = notices.slice(SHOWN_NOTES);
  return html`
    <p class="muted">${remarks.filter(Boolean).join(" ")}</p>
    ${notices.slice(0, SHOWN_NOTES)}
    ${more.length > 0 && html`<${Fold} summary="${more.length} more"><div class="stack">${more}</div><//>`}
  `;
}
