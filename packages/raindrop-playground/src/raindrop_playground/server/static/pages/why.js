import { html } from "../vendor/preact.js";
import { parse, useApi } from "../lib/api.js";
import { count, number, percent } from "../lib/format.js";
import { here, link, whyLink } from "../lib/router.js";
import { Fold, Loaded, Meter, Name, Notice, prose, useTitle } from "../parts/common.js";
import { conditions, Filters, Pager } from "../parts/filters.js";
import { Live } from "../parts/live.js";
import { NoSuchTool, Nothing } from "../parts/nothing.js";
import { Commonest } from "../parts/outcomes.js";
import { Text } from "../parts/messages.js";
import { ServerSupply } from "../parts/servers.js";
import { MARKS, NEVER_OFFERED, Verdict } from "../parts/verdicts.js";
import { CallTable } from "./lists.js";

const neverOffered = ({ reasons }) => reasons.find(({ reason }) => reason === NEVER_OFFERED)?.count ?? 0;

function headline(why) {
  const { counts, total } = why;
  const invented = neverOffered(why);
  const had = counts.called - invented + counts.not_called + counts.barred;
  const missing = counts.not_offered + invented;
  const unsure = counts.catalog_only + counts.unknown;
  const all = total === 1 ? "the one call" : `all ${count(total, "call")}`;
  if (had === total) return `Yes. It was offered in ${all}.`;
  const anyway = invented ? ` The model called it in ${number(invented)} that never offered it.` : "";
  if (missing === total) return `No. It was missing from ${all}.${anyway}`;
  if (unsure === total) return "The recorded calls cannot tell.";
  const known = [had && `offered in ${number(had)}`, missing && `missing from ${number(missing)}`];
  const rest = unsure ? ` The other ${unsure === 1 ? "one" : number(unsure)} cannot tell.` : "";
  return `It was ${known.filter(Boolean).join(" and ")} of ${count(total, "call")}.${rest}${anyway}`;
}

function Counts({ why: { counts, turns, reasons, total }, chosen }) {
  return html`<nav class="counts" aria-label="Verdicts">
    ${Object.entries(counts).map(
      ([verdict, calls]) =>
        html`<a
          class=${calls ? "" : "none"}
          href=${here({ verdict: verdict === chosen ? null : verdict, cursor: null })}
          aria-current=${verdict === chosen ? "true" : null}
        >
          <${Verdict} verdict=${verdict} />
          <strong>${number(calls)}</strong>
          <${Meter} share=${calls / total} tone=${MARKS[verdict].tone} />
          ${calls > 0 && html`<small class="muted">${percent(calls, total)}${turns[verdict] > 0 && ` · ${count(turns[verdict], "turn")}`}</small>`}
          ${reasons
            .filter((each) => each.verdict === verdict && each.reason)
            .slice(0, 3)
            .map((each) => html`<small class="muted">${number(each.count)}: ${prose(each.reason)}</small>`)}
        </a>`,
    )}
  </nav>`;
}

function Definition({ tool, query }) {
  return html`<${Loaded} answer=${useApi(link(`/api/tools/${encodeURIComponent(tool)}`, conditions(query)))}>
    ${({ document }) => html`<div class="well"><${Text} code value=${parse(document)} /></div>`}
  <//>`;
}

function Findings({ why, query }) {
  const listed = why.counts.not_offered + why.counts.unknown + neverOffered(why) < why.total;
  const narrowed = Object.keys(conditions(query)).length > 0;
  return html`<div class="panel">
    <section class="stack">
      <p class="headline">${headline(why)}</p>
      ${why.causes.map(({ text }) => html`<${Notice} tone="warn">${text}<//>`)}
      ${why.servers.map((server) => html`<${ServerSupply} server=${server} />`)}
      ${why.known && why.similar.length > 0 && html`<p>Requests held it as${why.similar.map((name) => html` <a href=${whyLink(name, conditions(query))}><${Name} name=${name} /></a>`)}.</p>`}
      <${Commonest} of=${why} />
    </section>
    <${Counts} why=${why} chosen=${query.verdict} />
    ${
      listed &&
      html`<section class="row top">
        <${Fold} class="grow" summary="Latest definition${narrowed ? " in these calls" : ""}">
          <${Definition} tool=${why.tool} query=${query} />
        <//>
        <a href=${link("/history", { ...conditions(query), tool_name: why.tool })}>Its history</a>
      </section>`
    }
  </div>`;
}

export function Why({ id: tool, query, status }) {
  useTitle(tool);
  const path = link(`/api${whyLink(tool)}`, { ...conditions(query), verdict: query.verdict, cursor: query.cursor });
  const answer = (why) => {
    if (why.total === 0) return html`<${Nothing} query=${query} status=${status} />`;
    return html`
      ${!why.known && html`<${NoSuchTool} similar=${why.similar} href=${(name) => whyLink(name, conditions(query))} />`}
      <${Findings} why=${why} query=${query} />
      ${why.calls.length ? html`<${CallTable} calls=${why.calls} tool=${why.tool} />` : html`<p class="panel placeholder">No call has this verdict.</p>`}
      <${Pager} query=${query} next=${why.next} />
    `;
  };
  return html`<div class="page">
    <header class="page-head">
      <h1 class="grow">Did the model have <code>${tool}</code>?</h1>
    </header>
    <${Filters} query=${query} without=${["tool", "replays"]} />
    <${Live} path=${path}>${answer}<//>
  </div>`;
}
