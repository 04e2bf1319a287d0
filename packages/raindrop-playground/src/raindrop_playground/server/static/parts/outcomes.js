// How the page says what became of a model call, and of the tools that it called.
import { html } from "../vendor/preact.js";
import { number } from "../lib/format.js";
import { Badge, Meter, Name } from "./common.js";

export const ENDINGS = {
  token_limit: { label: "cut off", sentence: "The answer was cut off by the token limit." },
  content_filter: { label: "filtered", sentence: "The answer was stopped by a content filter." },
  malformed_call: {
    label: "malformed call",
    sentence: "The model wrote a tool call that the provider could not read.",
  },
  unrecorded: { label: "answer not recorded", sentence: "The span does not tell what the model called." },
};

export const TOOL_OUTCOMES = {
  returned: { tone: "", label: "returned", title: "It gave a result that is not marked as an error." },
  failed: { tone: "bad", label: "failed", title: "Its span or its result holds an error." },
  unanswered: { tone: "warn", label: "no result", title: "No result of it was recorded." },
};

/** The commonest errors of a tool, or its commonest result if most are the same. */
export const Commonest = ({ of: { errors, usual_result: usual }, most }) =>
  html`<ul class="commonest">
    ${errors.slice(0, most).map((error) => html`<li><span class="toned bad">${number(error.count)} × failed:</span> <code>${error.text}</code></li>`)}
    ${usual && html`<li><span class="muted">${number(usual.count)} × the same result:</span> <code>${usual.text}</code></li>`}
  </ul>`;

export const Ending = ({ ending }) =>
  ending && html`<${Badge} tone="warn" title=${ENDINGS[ending]?.sentence}>${ENDINGS[ending]?.label ?? ending}<//>`;

/** Badges for whatever is unusual about a model call. */
export function Outcome({ call: { error, outcome, ending, replay_of } }) {
  const failed = error != null && (outcome ?? "failed") === "failed";
  return html`
    ${replay_of != null && html`<${Badge} tone="info">replay<//>`}
    ${(failed || (outcome && outcome !== "complete")) && html`<${Badge} tone=${failed ? "bad" : "warn"} title=${error}>${outcome ?? "failed"}<//>`}
    <${Ending} ending=${ending} />
  `;
}

/** `counts` pairs a number of runs with a tool's name, or with something else in brackets, such as `(failed)`. */
export const Tally = ({ counts, total }) =>
  html`<div class="tally" role="group" aria-label="Tools chosen">
    ${counts
      .toSorted((a, b) => b[1] - a[1])
      .map(([name, times]) => {
        const other = name.match(/^\((.+)\)$/)?.[1];
        const tone = other ? ({ "no tool": "", failed: "bad" }[other] ?? "warn") : "good";
        return html`${other ? html`<span class="muted">${other}</span>` : html`<${Name} name=${name} />`}
          <${Meter} share=${times / total} tone=${tone} />
          <span class="figure">${times} of ${total}</span>`;
      })}
  </div>`;
