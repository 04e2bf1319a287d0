// The trials that the store keeps, and one trial: its progress while it runs, and then what it found.
import { html, useState } from "../vendor/preact.js";
import { useApi, write } from "../lib/api.js";
import { command } from "../lib/commands.js";
import { count, duration, moment, number } from "../lib/format.js";
import { here } from "../lib/router.js";
import { Badge, Facts, Loaded, Notice, openRow, useTitle } from "../parts/common.js";
import { TrialCall } from "../trials/arms.js";
import { RESULTS, Scope, Spending, TrialState, VERDICT_TONES } from "../trials/terms.js";

const STAGES = {
  screen: "Sending each changed request once",
  probe: "Checking that the provider takes the unchanged requests",
  retest: "Sending both arms of the calls in doubt",
  confirm: "Confirming the calls that seem to have changed",
};
const OPEN_CALLS = 20;

const changeOf = (trial) => trial.estimate.change.join("; ");
const found = (trial) => Object.keys(RESULTS).filter((result) => trial.counts[result]);

function Progress({ trial: { id, stage, requests, waiting } }) {
  const [failure, setFailure] = useState();
  const stop = () => write("POST", `/api/trials/${id}/stop`).catch((error) => setFailure(error.message));
  return html`
    <div class="row">
      <p class="headline grow">${STAGES[stage] ?? "Starting"}</p>
      <button onClick=${stop}>Stop</button>
    </div>
    <progress aria-label="Requests" max=${requests + waiting} value=${requests} />
    <p class="muted">${count(requests, "request")} sent. The trial goes on if you leave this page.</p>
    ${failure && html`<${Notice} tone="bad">${failure}<//>`}
  `;
}

const Conclusion = ({ trial: { verdict, reason } }) =>
  html`<p class="headline" role="status">
    <span class="toned verdict-word ${VERDICT_TONES[verdict]}">${verdict}:</span> ${reason}
  </p>`;

const Counts = ({ trial, chosen }) =>
  html`<nav class="counts fitted" aria-label="Results">
    ${found(trial).map(
      (result) =>
        html`<a
          href=${here({ result: result === chosen ? null : result })}
          aria-current=${result === chosen ? "true" : null}
        >
          <span class="row"
            ><strong>${number(trial.counts[result])}</strong><${Badge} tone=${RESULTS[result].tone}>${result}<//></span
          >
          <small class="muted">${RESULTS[result].meaning}</small>
        </a>`,
    )}
  </nav>`;

function TrialView({ trial, chosen }) {
  useTitle(`Trial of ${changeOf(trial)}`);
  const calls = trial.calls.filter(({ result }) => !chosen || result === chosen);
  const isOpen = ({ result }, index) =>
    index < OPEN_CALLS && (result === chosen || !["same", "noisy"].includes(result));
  const size = `${number(trial.estimate.calls)}${trial.unfinished ? `, ${number(trial.unfinished)} unfinished` : ""}`;
  return html`<div class="page">
    <header class="page-head">
      <h1 class="grow">Trial of <code>${changeOf(trial)}</code></h1>
      <${Facts}
        facts=${{ Started: moment(trial.start), Took: !trial.running && duration(trial.seconds * 1000), Calls: size }}
      />
    </header>
    <div class="panel">
      <section class="stack">
        ${trial.running ? html`<${Progress} trial=${trial} />` : html`<${Conclusion} trial=${trial} />`}
        <${Spending} usage=${trial.usage} />
        <${Scope} estimate=${trial.estimate} />
        ${!trial.kept && html`<${Notice} tone="warn">This trial is not kept in the store. It is shown until the next one starts.<//>`}
      </section>
      ${found(trial).length > 0 && html`<${Counts} trial=${trial} chosen=${chosen} />`}
    </div>
    ${
      !trial.running &&
      calls.length > 0 &&
      html`<ul class="panel trial-calls" aria-label="Calls" key=${chosen}>
        ${calls.map((call, index) => html`<${TrialCall} key=${call.trace_id + call.id} call=${call} open=${isOpen(call, index)} />`)}
      </ul>`
    }
  </div>`;
}

export function Trial({ id, query }) {
  const answer = useApi(`/api/trials/${encodeURIComponent(id)}`, { live: true, unfinished: (trial) => trial.running });
  return html`<${Loaded} answer=${answer}
    >${(trial) => html`<${TrialView} trial=${trial} chosen=${query.result} />`}<//
  >`;
}

const TrialTable = ({ trials }) =>
  html`<div class="panel scroll">
    <table class="list">
      <thead>
        <tr>
          <th>Time</th>
          <th>Verdict</th>
          <th>Change</th>
          <th>Calls</th>
          <th class="figure optional">Requests</th>
        </tr>
      </thead>
      <tbody>
        ${trials.map(
          (trial) =>
            html`<tr key=${trial.id} onClick=${openRow}>
              <td><a class="time" data-row href="/trials/${trial.id}">${moment(trial.start)}</a></td>
              <td><${TrialState} trial=${trial} /></td>
              <td class="wide wrap prompt-cell"><code class="command">${changeOf(trial)}</code></td>
              <td>
                <span class="row results">
                  ${found(trial).map((result) => html`<${Badge} tone=${RESULTS[result].tone}>${number(trial.counts[result])} ${result}<//>`)}
                </span>
              </td>
              <td class="figure optional">${number(trial.requests)}</td>
            </tr>`,
        )}
      </tbody>
    </table>
  </div>`;

const NoTrials = ({ status }) =>
  html`<div class="panel welcome stack">
    <h2 class="title">No trials yet</h2>
    <p>A trial applies one change to many recorded calls, and tells what it alters from noise.</p>
    <p>
      Open <a href="/">a call</a> in the playground, edit a tool, and choose <strong>Try on similar calls</strong>. Or
      run:
    </p>
    <pre class="well">${command("trial", status, "--edit tools.json")}</pre>
  </div>`;

export function Trials({ status }) {
  useTitle("Trials");
  const answer = useApi("/api/trials?limit=1000", {
    live: true,
    unfinished: (trials) => trials.some((trial) => trial.running),
  });
  return html`<div class="page">
    <header class="page-head"><h1>Trials</h1></header>
    <${Loaded} answer=${answer}>
      ${(trials) => (trials.length ? html`<${TrialTable} trials=${trials} />` : html`<${NoTrials} status=${status} />`)}
    <//>
  </div>`;
}
