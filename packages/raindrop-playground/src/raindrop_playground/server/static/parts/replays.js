// The stored replays of one call, grouped by what was sent.
import { html } from "../vendor/preact.js";
import { useApi } from "../lib/api.js";
import { count, moment } from "../lib/format.js";
import { callLink, link } from "../lib/router.js";
import { Fold, Loaded } from "./common.js";
import { Outcome, Tally } from "./outcomes.js";
import { Names } from "./verdicts.js";

const Variant = ({ variant: { provider, model, changes, tally, runs }, tool }) =>
  html`<article class="run stack">
    <p><strong>${changes.join("; ") || "As recorded"}</strong> <span class="muted">${provider} · ${model}</span></p>
    <${Tally} counts=${Object.entries(tally)} total=${runs.length} />
    <${Fold} summary=${count(runs.length, "run")}>
      ${runs.map(
        (run) =>
          html`<div class="row wrapping">
            <a href=${callLink(run, tool)}>${moment(run.start)}</a>
            <${Outcome} call=${{ ...run, replay_of: null }} /><${Names} names=${run.called} tone="good" />
          </div>`,
      )}
    <//>
  </article>`;

export function Replays({ call, tool }) {
  const answer = useApi(link("/api/replay/variants", { call: `${call.trace_id}:${call.id}` }), { live: true });
  return html`<section class="stack" aria-label="Replays">
    <header><h2>Replays</h2></header>
    <${Loaded} answer=${answer}>
      ${(variants) => variants.map((variant) => html`<${Variant} key=${variant.id} variant=${variant} tool=${tool} />`)}
    <//>
  </section>`;
}
