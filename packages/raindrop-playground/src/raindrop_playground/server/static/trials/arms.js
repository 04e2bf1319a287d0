// One call of a trial: what it did without the change, beside what it did with it.
import { html } from "../vendor/preact.js";
import { callLink } from "../lib/router.js";
import { Badge, Fold, Meter, Name, Notice } from "../parts/common.js";
import { Decision } from "../parts/expectation.js";
import { Text } from "../parts/messages.js";
import { RESULTS } from "./terms.js";

const kindOf = ({ error, called, invalid }) => JSON.stringify(error ?? [called, invalid]);

function Said({ answer: { error, tool_calls: calls, text } }) {
  if (error != null) return html`<${Notice} tone="bad">${error}<//>`;
  if (!calls.length)
    return html`<div class="exchange">
      <span class="muted">No tool</span>${text && html`<${Text} value=${text} />`}
    </div>`;
  return calls.map(
    ({ name, arguments: given, faults }) =>
      html`<div class="exchange stack">
        <strong><${Name} name=${name} /></strong>
        ${given != null && html`<${Text} code value=${given} />`}
        ${faults.map((fault) => html`<${Notice} tone="bad">${fault}<//>`)}
      </div>`,
  );
}

/** Answers that made the same decision are counted together, and the first stands for them. */
function Arm({ title, answers, reference }) {
  const kinds = [...Map.groupBy(answers, kindOf).values()].sort((a, b) => b.length - a.length);
  const wanted = kindOf({ called: reference.toSorted(), invalid: false });
  return html`<div class="arm stack" role="group" aria-label=${title}>
    <h3>${title}</h3>
    ${kinds.map(
      ([answer, ...others]) =>
        html`<div class="row">
            <span class="figure">${others.length + 1} of ${answers.length}</span>
            <span class="grow">
              <${Meter}
                share=${(others.length + 1) / answers.length}
                tone=${kindOf(answer) === wanted ? "good" : "bad"}
              />
            </span>
            ${answer.id && html`<a href="/calls/${answer.id}">Open call</a>`}
          </div>
          <${Said} answer=${answer} />`,
    )}
  </div>`;
}

export function TrialCall({ call, open }) {
  const { result, detail, prompt, expected, recorded, unchanged, changed } = call;
  const reference = expected ?? recorded.called;
  const summary = html`<${Badge} tone=${RESULTS[result].tone}>${result}<//>
    <span class="clip grow" title=${prompt}>${prompt ?? call.id}</span>
    <code class="muted clip" title=${detail}>
      ${call.arguments_differ ? "other arguments" : detail.replaceAll(" -> ", " → ")}
    </code>`;
  // A call that kept its decision is not sent unchanged, so its recorded answer stands for that arm.
  const before = unchanged.length
    ? { title: "Without the change", answers: unchanged }
    : { title: "As recorded", answers: [{ ...recorded, id: null }] };
  return html`<li>
    <${Fold} open=${open} summary=${summary}>
      <div class="stack">
        <div class="row wrapping">
          <span class="muted">Recorded</span><${Decision} names=${recorded.called} />
          ${expected && html`<span class="muted">Expected</span><${Decision} names=${expected} tone="info" />`}
          <span class="grow" />
          <a data-row href=${callLink(call)}>Open the recorded call</a>
        </div>
        <div class="arms">
          <${Arm} ...${before} reference=${reference} />
          <${Arm} title="With the change" answers=${changed} reference=${reference} />
        </div>
      </div>
    <//>
  </li>`;
}
