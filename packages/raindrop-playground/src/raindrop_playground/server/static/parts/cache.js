// Prompt caches that were lost because the tools changed.
import { html } from "../vendor/preact.js";
import { compact, cost, count, moment, number } from "../lib/format.js";
import { callLink, link } from "../lib/router.js";
import { Badge, Fold, prose } from "./common.js";
import { Names } from "./verdicts.js";

const CAUSES = {
  added: "Tools were added",
  removed: "Tools were removed",
  edited: "A tool was edited",
  reordered: "The tools changed order",
  key_order: "A definition's keys changed order",
  choice: "The tool choice changed",
};
const EVIDENCE = {
  confirmed: { tone: "bad", label: "cache lost", title: "The usage that the provider reported confirms it." },
  likely: { tone: "warn", label: "cache likely lost", title: "The provider reported no usage that could confirm it." },
};
const SHOWN_BREAKS = 10;

const loss = (lost) => `${compact(lost.tokens)} tokens paid for again${lost.cost_usd == null ? "" : `, ${cost(lost)}`}`;

const breakLink = ({ call, trace_id }) => callLink({ id: call, trace_id });

/** `broken` is one call that lost its cache. */
export function CacheBreak({ broken }) {
  const { tone, label, title } = EVIDENCE[broken.evidence];
  return html`<div class="row wrapping cache-break">
    <${Badge} tone=${tone} title=${title}>${label}<//>
    <span>${CAUSES[broken.cause]} since <a href=${link(`/calls/${broken.previous}`)}>the call before</a></span>
    <span class="muted">${loss(broken)}</span>
  </div>`;
}

function Cause({ cause, breaks }) {
  const own = breaks.filter((each) => each.cause === cause.cause).slice(0, SHOWN_BREAKS);
  return html`<section class="stack">
    <h3>${CAUSES[cause.cause]} <span class="muted">${count(cause.count, "call")} · ${loss(cause)}</span></h3>
    <${Names} names=${cause.paths.length ? cause.paths : cause.tools} most=${6} tone="warn" />
    <p>${prose(cause.advice)}</p>
    ${
      own.length > 0 &&
      html`<${Fold} summary="The costliest calls">
        ${own.map((each) => html`<p><a href=${breakLink(each)}>${moment(each.start)}</a> ${each.agent} <span class="muted">${loss(each)}</span></p>`)}
      <//>`
    }
  </section>`;
}

export function CacheSummary({ cache }) {
  const { total, causes, breaks } = cache;
  if (total === 0) return null;
  const marked = breaks.length < total && ` The timelines mark the costliest ${number(breaks.length)}.`;
  const likely = total - causes.reduce((sum, { confirmed }) => sum + confirmed, 0);
  const doubt = likely > 0 && ` In ${number(likely)} the loss is likely, and no reported usage confirms it.`;
  return html`<div class="panel" role="region" aria-label="Cache breaks">
    <section>
      <p class="headline">Changes to the tools broke the prompt cache in ${count(total, "call")}.</p>
      <p class="muted">${loss(cache)}.${doubt}${marked}</p>
    </section>
    ${causes.map((cause) => html`<${Cause} key=${cause.cause} cause=${cause} breaks=${breaks} />`)}
  </div>`;
}
