// What would be sent, and what came back.
import { html, useState } from "../vendor/preact.js";
import { count, duration, number } from "../lib/format.js";
import { Badge, Fold, Meter, Notice } from "../parts/common.js";
import { Parts, Text } from "../parts/messages.js";
import { toolResult } from "./draft.js";

const SHOWN_LOSSES = 4;

export function Preview({ answer: { data, error }, variant, update }) {
  if (error) return html`<${Notice} tone="bad">${error.message}<//>`;
  if (!data) return null;
  const notices = (tone, lines) => lines.map((line) => html`<${Notice} tone=${tone}>${line}<//>`);
  const more = data.losses.slice(SHOWN_LOSSES);
  return html`
    ${notices(variant.model ? "bad" : "", data.refusals)} ${notices("warn", data.warnings)}
    ${
      data.losses.length > 0 &&
      html`<div class="notice warn losses">
        <strong>Changed or lost in conversion</strong>
        <ul>
          ${data.losses.slice(0, SHOWN_LOSSES).map((line) => html`<li>${line}</li>`)}
        </ul>
        ${
          more.length > 0 &&
          html`<${Fold} summary="${more.length} more"
            ><ul>
              ${more.map((line) => html`<li>${line}</li>`)}
            </ul><//
          >`
        }
      </div>`
    }
    ${
      data.side_effects.length > 0 &&
      html`<label class="row top">
        <input
          type="checkbox"
          checked=${variant.allow_side_effects}
          onChange=${({ target }) => update({ allow_side_effects: target.checked })}
        />
        <span>Allow side effects: ${data.side_effects.join("; ")}</span>
      </label>`
    }
    ${
      data.body &&
      html`<${Fold}
        summary=${html`Request <span class="muted">${[!data.edited && "as recorded", data.url && `to ${data.url}`].filter(Boolean).join(", ")}</span>`}
      >
        <div class="well"><${Text} code value=${data.body} /></div>
      <//>`
    }
  `;
}

function Tally({ runs }) {
  const done = runs.filter((run) => run.outcome === "complete");
  const tally = new Map();
  for (const { called } of done)
    for (const name of called.length ? new Set(called) : [null]) tally.set(name, (tally.get(name) ?? 0) + 1);
  return html`<div class="tally" role="group" aria-label="Tools chosen">
    ${[...tally]
      .sort((a, b) => b[1] - a[1])
      .map(
        ([name, times]) =>
          html` ${name === null ? html`<span class="muted">no tool</span>` : html`<code class="clip">${name}</code>`}
            <${Meter} share=${times / done.length} tone=${name === null ? "" : "good"} />
            <span class="figure">${times} of ${done.length}</span>`,
      )}
  </div>`;
}

function GoOn({ message: { finish_reason, ...message }, onAppend }) {
  const calls = message.parts.filter((part) => part.type === "tool_call");
  const [results, setResults] = useState(null);
  if (!calls.length)
    return html`<button class="link" onClick=${() => onAppend([message], false)}>Add to the messages</button>`;
  if (!results)
    return html`<button class="link" onClick=${() => setResults(calls.map(() => ""))}>
      Supply a result and go on
    </button>`;
  const answers = calls.map((call, index) => ({ role: "tool", parts: [toolResult(call, results[index])] }));
  return html`
    ${calls.map(
      (call, index) =>
        html`<textarea
          class="code"
          aria-label="Result of ${call.name}"
          placeholder="What ${call.name} returns"
          value=${results[index]}
          onInput=${({ target }) => setResults(results.with(index, target.value))}
        />`,
    )}
    <div><button onClick=${() => onAppend([message, ...answers], true)}>Go on</button></div>
  `;
}

function Run({ run, index, onAppend }) {
  const { input_tokens: input, output_tokens: output } = run.usage ?? {};
  return html`<article class="run stack">
    <div class="row muted">
      <span class="strong">Run ${index + 1}</span>
      ${run.outcome !== "complete" && html`<${Badge} tone=${run.outcome === "failed" ? "bad" : ""}>${run.outcome ?? "running"}<//>`}
      <span class="grow clip">
        ${run.seconds != null && duration(run.seconds * 1000)}${input != null && ` · ${number(input)} in, ${number(output ?? 0)} out`}
      </span>
      ${run.id && html`<a href="/calls/${run.id}" target="_blank">Open call</a>`}
    </div>
    ${run.message && html`<${Parts} message=${run.message} />`}
    ${run.error && html`<${Notice} tone="bad">${run.error}<//>`}
    ${run.message && run.outcome === "complete" && html`<${GoOn} message=${run.message} onAppend=${onAppend} />`}
  </article>`;
}

export function Results({ batch, onAppend }) {
  if (!batch) return html`<p class="placeholder">Answers appear here. Your tools are never run.</p>`;
  return html`
    ${batch.runs.length > 1 && html`<${Tally} runs=${batch.runs} />`}
    <div class="runs" tabindex="0" role="group" aria-label=${count(batch.runs.length, "run")}>
      ${batch.runs.map((run, index) => html`<${Run} key="${batch.key}.${index}" run=${run} index=${index} onAppend=${onAppend} />`)}
    </div>
  `;
}
