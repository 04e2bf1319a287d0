import { html } from "../vendor/preact.js";
import { useApi } from "../lib/api.js";
import { count, number, percent } from "../lib/format.js";
import { here, link, whyLink } from "../lib/router.js";
import { Fold, Loaded, Meter, Notice, useTitle } from "../parts/common.js";
import { conditions, Filters, Pager } from "../parts/filters.js";
import { Live } from "../parts/live.js";
import { Nothing } from "../parts/nothing.js";
import { Text } from "../parts/messages.js";
import { Verdict, VERDICTS } from "../parts/verdicts.js";
import { CallTable } from "./lists.js";

function headline({ counts, total }) {
  const had = counts.called + counts.not_called + counts.barred;
  const unsure = counts.catalog_only + counts.unknown;
  const all = total === 1 ? "the one call" : `all ${count(total, "call")}`;
  if (had === total) return `Yes. It was offered in ${all}.`;
  if (counts.not_offered === total) return `No. It was missing from ${all}.`;
  if (unsure === total) return "The recorded calls cannot tell.";
  const known = [
    had && `offered in ${number(had)}`,
    counts.not_offered && `missing from ${number(counts.not_offered)}`,
  ];
  const rest = unsure ? ` The other ${unsure === 1 ? "one" : number(unsure)} cannot tell.` : "";
  return `It was ${known.filter(Boolean).join(" and ")} of ${count(total, "call")}.${rest}`;
}

function Counts({ why: { counts, reasons, total }, chosen }) {
  return html`<nav class="counts" aria-label="Verdicts">
    ${Object.entries(counts).map(
      ([verdict, calls]) =>
        html`<a
          class=${calls ? "" : "none"}
          href=${here({ verdict: verdict === chosen ? null : verdict, cursor: null })}
          aria-current=${verdict === chosen ? "true" : null}
        >
          <${Verdict} verdict=${verdict} />
          <span
            ><strong>${number(calls)}</strong> <span class="muted">${calls > 0 && percent(calls, total)}</span></span
          >
          <${Meter} share=${calls / total} tone=${VERDICTS[verdict].tone} />
          ${reasons
            .filter((each) => each.verdict === verdict && each.reason)
            .slice(0, 3)
            .map((each) => html`<small class="muted">${number(each.count)}: ${each.reason}</small>`)}
        </a>`,
    )}
  </nav>`;
}

function Definition({ tool }) {
  return html`<${Loaded} answer=${useApi(`/api/tools/${encodeURIComponent(tool)}`)}>
    ${({ document }) => html`<div class="well"><${Text} code value=${JSON.parse(document)} /></div>`}
  <//>`;
}

export function Why({ id: tool, query, status }) {
  useTitle(tool);
  const path = link(`/api${whyLink(tool)}`, { ...conditions(query), verdict: query.verdict, cursor: query.cursor });
  return html`<div class="page">
    <header class="page-head">
      <h1 class="grow">Did the model have <code>${tool}</code>?</h1>
      <${Filters} query=${query} without=${["tool", "replays"]} />
    </header>
    <${Live} path=${path}>
      ${(why) =>
        why.total === 0
          ? html`<${Nothing} query=${query} status=${status} />`
          : html` ${
                why.similar.length > 0 &&
                html`<${Notice} tone="warn">
                  No call has a tool of this name.
                  Similar:${why.similar.map((name) => html` <a href=${whyLink(name, conditions(query))}><code>${name}</code></a>`)}
                <//>`
              }
              <div class="panel">
                <section><p class="headline">${headline(why)}</p></section>
                <${Counts} why=${why} chosen=${query.verdict} />
                ${
                  why.counts.not_offered + why.counts.unknown < why.total &&
                  html`<section>
                    <${Fold} summary="Latest definition"><${Definition} tool=${why.tool} /><//>
                  </section>`
                }
              </div>
              ${why.calls.length ? html`<${CallTable} calls=${why.calls} tool=${why.tool} />` : html`<p class="panel placeholder">No call has this verdict.</p>`}
              <${Pager} query=${query} next=${why.next} />`}
    <//>
  </div>`;
}
