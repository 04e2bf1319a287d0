// What came back from a variant's runs.
import { html } from "../vendor/preact.js";
import { count, duration, number } from "../lib/format.js";
import { Badge, Notice } from "../parts/common.js";
import { Parts } from "../parts/messages.js";
import { Ending, ENDINGS, Tally } from "../parts/outcomes.js";
import { toolCalls } from "./draft.js";

/** What a run counts as in the tally. One that did not end well counts as that, whatever it had begun to call. */
function tallied({ outcome, ending, called }) {
  if (!outcome) return [];
  if (outcome !== "complete") return [`(${outcome})`];
  if (ending) return [`(${ENDINGS[ending]?.label ?? ending})`];
  return called.length ? [...new Set(called)] : ["(no tool)"];
}

function tally(runs) {
  const counts = new Map();
  for (const name of runs.flatMap(tallied)) counts.set(name, (counts.get(name) ?? 0) + 1);
  return [...counts];
}

/** `results` is what has been typed for each tool call, or null until the user offers to. */
function GoOn({ message, results, onResults, onGoOn, onAdd }) {
  const calls = toolCalls(message);
  if (!calls.length) return html`<button class="link" onClick=${() => onAdd(message)}>Add to the messages</button>`;
  if (!results)
    return html`<button class="link" onClick=${() => onResults(calls.map(() => ""))}>
      Supply a result and go on
    </button>`;
  return html`
    ${calls.map(
      (call, index) =>
        html`<textarea
          class="code"
          aria-label="Result of ${call.name}"
          placeholder="What ${call.name} returns"
          value=${results[index]}
          onInput=${({ target }) => onResults(results.with(index, target.value))}
        />`,
    )}
    <div><button title="Ctrl+Enter" onClick=${onGoOn}>Go on</button></div>
  `;
}

function RunState({ run: { outcome = "running", sent } }) {
  if (outcome === "complete") return null;
  if (outcome !== "failed") return html`<${Badge}>${outcome}<//>`;
  return html`<${Badge} tone="bad">${{ true: "sent, then failed", false: "not sent" }[sent] ?? "failed"}<//>`;
}

function Run({ run, index, ...goOn }) {
  const { input_tokens: input, output_tokens: output } = run.usage ?? {};
  return html`<article class="run stack">
    <div class="row wrapping muted">
      <span class="strong">Run ${index + 1}</span>
      <${RunState} run=${run} /><${Ending} ending=${run.ending} />
      <span class="grow clip">
        ${run.seconds != null && duration(run.seconds * 1000)}${input != null && ` · ${number(input)} in, ${number(output ?? 0)} out`}
      </span>
      ${run.id && html`<a href="/calls/${run.id}" target="_blank">Open call</a>`}
    </div>
    ${run.message && html`<${Parts} message=${run.message} />`}
    ${run.error && html`<${Notice} tone="bad">${run.error}<//>`}
    ${run.message && run.outcome === "complete" && html`<${GoOn} message=${run.message} ...${goOn} />`}
  </article>`;
}

export function Results({ batch, stale, onReply, onGoOn, onAdd }) {
  if (!batch) return html`<p class="placeholder">Answers appear here. Your tools are never run.</p>`;
  const { runs, reply } = batch;
  return html`
    ${stale && html`<p class="notice warn" role="status">Stale: you have edited the request since this was run.</p>`}
    <div class=${stale ? "stack stale" : "stack"}>
      ${runs.length > 1 && html`<${Tally} counts=${tally(runs)} total=${runs.length} />`}
      <div class="runs" tabindex="0" role="group" aria-label=${count(runs.length, "run")}>
        ${runs.map(
          (run, index) =>
            html`<${Run}
              key="${batch.key}.${index}"
              run=${run}
              index=${index}
              results=${reply?.index === index ? reply.results : null}
              onResults=${(results) => onReply({ index, results })}
              onGoOn=${onGoOn}
              onAdd=${onAdd}
            />`,
        )}
      </div>
    </div>
  `;
}
