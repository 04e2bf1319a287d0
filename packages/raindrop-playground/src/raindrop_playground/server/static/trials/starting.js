// Tries a variant's edits on other calls. The estimate comes first, as a trial spends money.
import { html, useLayoutEffect, useRef, useState } from "../vendor/preact.js";
import { useApi, write } from "../lib/api.js";
import { count, number } from "../lib/format.js";
import { navigate } from "../lib/router.js";
import { Loaded, Notice, Remove } from "../parts/common.js";
import { Field } from "../playground/settings.js";
import { Scope, Spending } from "./terms.js";

const CALLS = {
  "Those of the same agent and model": null,
  "All of the last day": { since: "1d" },
  "All of the last week": { since: "7d" },
  "All that have an expectation": { expected: true },
  All: {},
};
const MOST_CALLS = 1000;

function Estimate({ estimate }) {
  const { change, calls, expected, requests, most_requests: most, usage } = estimate;
  return html`
    <p><span class="muted">The change:</span> <code class="strong">${change.join("; ")}</code></p>
    <p class="headline">${count(calls, "call")}${expected > 0 && `, ${number(expected)} with an expectation`}</p>
    <${Spending} usage=${usage} />
    ${most > requests && html`<p>That is an estimate. Calls whose decision changes are sent again, up to ${count(most, "request")} in all.</p>`}
    <${Scope} estimate=${estimate} />
  `;
}

export function TrialDialog({ draft, renamed, onClose }) {
  const dialog = useRef();
  useLayoutEffect(() => dialog.current.showModal(), []);
  const [calls, setCalls] = useState(Object.keys(CALLS)[0]);
  const [limit, setLimit] = useState("100");
  const [starting, setStarting] = useState(false);
  const [failure, setFailure] = useState();

  const body = {
    draft,
    renamed,
    filter: CALLS[calls],
    limit: Math.min(MOST_CALLS, Math.max(1, Math.trunc(limit) || 1)),
  };
  const answer = useApi("/api/trials/estimate", { body, delay: 300 });
  const ready = !answer.stale && answer.data?.calls > 0 && !starting;
  const start = async () => {
    setStarting(true);
    try {
      navigate(`/trials/${(await write("POST", "/api/trials", body)).id}`);
    } catch (error) {
      setFailure(error.message);
      setStarting(false);
    }
  };
  return html`<dialog ref=${dialog} class="panel" aria-label="Try on similar calls" onClose=${onClose}>
    <section class="stack">
      <header>
        <h2 class="title">Try on similar calls</h2>
        <${Remove} label="Close" onClick=${() => dialog.current.close()} />
      </header>
      <div class="row">
        <div class="grow">
          <${Field} label="Calls">
            <select aria-label="Calls" value=${calls} onChange=${({ target }) => setCalls(target.value)}>
              ${Object.keys(CALLS).map((label) => html`<option>${label}</option>`)}
            </select>
          <//>
        </div>
        <${Field} label="At most">
          <input
            type="number"
            min="1"
            max=${MOST_CALLS}
            value=${limit}
            onInput=${({ target }) => setLimit(target.value)}
          />
        <//>
      </div>
    </section>
    <section class="stack" aria-label="Estimate" aria-busy=${answer.stale}>
      <${Loaded} answer=${answer}>${(estimate) => html`<${Estimate} estimate=${estimate} />`}<//>
      ${failure && html`<${Notice} tone="bad">${failure}<//>`}
    </section>
    <section class="row">
      <span class="muted grow">It spends money. Your tools are never run.</span>
      <button class="primary" disabled=${!ready} onClick=${start}>${starting ? "Starting…" : "Start the trial"}</button>
    </section>
  </dialog>`;
}
