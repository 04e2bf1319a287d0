import { html, useEffect } from "../vendor/preact.js";
import { useApi } from "../lib/api.js";
import { cost, duration, moment, number } from "../lib/format.js";
import { callLink, link, navigate, whyLink } from "../lib/router.js";
import { Attributes, CallPanel } from "../parts/call.js";
import { Badge, Facts, Fold, Loaded, Notice, useTitle } from "../parts/common.js";
import { Grid } from "../parts/grid.js";
import { Text } from "../parts/messages.js";
import { markOf } from "../parts/verdicts.js";
import { Waterfall } from "../parts/waterfall.js";

function SpanPanel({ span: { id, name, kind, seconds, error, attributes } }) {
  const values = {
    Input:
      attributes["traceloop.entity.input"] ?? attributes["gen_ai.tool.call.arguments"] ?? attributes["input.value"],
    Output:
      attributes["traceloop.entity.output"] ?? attributes["gen_ai.tool.call.result"] ?? attributes["output.value"],
  };
  const present = Object.entries(values).filter(([, value]) => value != null);
  const all = html`<${Attributes} attributes=${attributes} />`;
  return html`
    <section class="stack">
      <header>
        <h2 class="row title"><span class="clip">${name}</span><${Badge}>${kind}<//></h2>
      </header>
      <${Facts} facts=${{ Took: duration(seconds * 1000), Span: html`<code>${id}</code>` }} />
      ${error != null && html`<${Notice} tone="bad">${error || "The span failed."}<//>`}
    </section>
    ${present.map(
      ([label, value]) =>
        html`<section class="stack">
          <h2>${label}</h2>
          <div class="well"><${Text} code value=${value} /></div>
        </section>`,
    )}
    ${Object.keys(attributes).length > 0 && html`<section>${present.length ? html`<${Fold} summary="Attributes">${all}<//>` : all}</section>`}
  `;
}

function TraceView({ trace, query: { span, tool }, status }) {
  useTitle(trace.name);
  const steps = trace.spans.filter((each) => each.call);
  const selected = trace.spans.find(({ id }) => id === span) ?? steps[0] ?? trace.spans[0];
  const step = steps.indexOf(selected);

  // The grid has the tools that this trace knows. `why` adds the reasons, and judges any other tool.
  const why = useApi(tool && link(`/api${whyLink(tool)}`, { trace: trace.id, limit: 1000 }), { live: true });
  const marked = ([name, cells]) => [name, cells.map((verdict, index) => markOf(verdict, name, steps[index]))];
  const grid = new Map(Object.entries(trace.grid).map(marked));
  const judged = (!why.stale && why.data?.calls) || [];
  // A mark says all there is to say about a tool that was called.
  const verdicts = Object.fromEntries([
    ...(grid.get(tool) ?? []).map((verdict, index) => [steps[index].id, { verdict }]),
    ...judged.filter(({ verdict }) => verdict !== "called").map((call) => [call.id, call]),
  ]);

  const filter = (name) => trace[name] && html`<a href=${link("/traces", { [name]: trace[name] })}>${trace[name]}</a>`;
  const tokens = trace.input_tokens > 0 && `${number(trace.input_tokens)} in, ${number(trace.output_tokens)} out`;
  const view = { trace, grid, steps, selected, tool, verdicts };
  return html`<div class="page">
    <header class="page-head">
      <h1 class="grow">${trace.name}</h1>
      <${Facts}
        facts=${{ Started: moment(trace.start), Took: duration(trace.seconds * 1000), Tokens: tokens, Cost: tokens && cost(trace), User: filter("user"), Conversation: filter("conversation") }}
      />
    </header>
    <div class="split">
      <div class="overview"><${Waterfall} ...${view} />${steps.length > 0 && html`<${Grid} ...${view} />`}</div>
      <div class="panel detail" role="region" aria-label="Selected span" key=${selected.id}>
        ${
          selected.call
            ? html`<${CallPanel}
                call=${selected.call}
                step=${step + 1}
                tool=${tool}
                writable=${status.writable}
                judged=${verdicts[selected.id]}
                verdictOf=${(name) => grid.get(name)?.[step] ?? "unknown"}
              />`
            : html`<${SpanPanel} span=${selected} />`
        }
      </div>
    </div>
  </div>`;
}

export function Trace({ id, query, status }) {
  const answer = useApi(`/api/traces/${encodeURIComponent(id)}`, { live: true });
  return html`<${Loaded} answer=${answer}
    >${(trace) => html`<${TraceView} trace=${trace} query=${query} status=${status} />`}<//
  >`;
}

export function CallRedirect({ id, query }) {
  const { data, error } = useApi(`/api/calls/${encodeURIComponent(id)}`);
  useEffect(() => void (data && navigate(callLink(data, query.tool), { replace: true })), [data]);
  return html`<${Loaded} answer=${{ error }} />`;
}
