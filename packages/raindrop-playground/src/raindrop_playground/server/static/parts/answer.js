// What a model was asked, what it decided, and what came of each tool that it called.
import { html } from "../vendor/preact.js";
import { duration } from "../lib/format.js";
import { Badge, Name, Notice } from "./common.js";
import { Parts, Value } from "./messages.js";
import { TOOL_OUTCOMES } from "./outcomes.js";

function ToolUse({ use }) {
  const { tone, label, title } = TOOL_OUTCOMES[use.outcome];
  return html`<div class="exchange stack ${use.outcome === "failed" ? "bad" : ""}">
    <div class="row wrapping">
      <span class="muted">${use.server ? "The provider runs" : "Calls"}</span>
      <strong><${Name} name=${use.name} /></strong>
      <${Badge} tone=${tone} title=${title}>${label}<//>
      ${use.never_offered && html`<${Badge} tone="bad">never offered<//>`}
      ${use.repeated && html`<${Badge} tone="warn" title="It had already made this call, with the same arguments.">repeated<//>`}
      ${use.seconds != null && html`<span class="muted">${duration(use.seconds * 1000)}</span>`}
    </div>
    ${use.arguments != null && html`<${Value} value=${use.arguments} />`}
    ${use.faults.map((fault) => html`<${Notice} tone="bad">${fault}<//>`)}
    ${(use.result ?? use.error) != null && html`<div class="result"><${Value} value=${use.result ?? use.error} /></div>`}
  </div>`;
}

const isToolCall = (part) => part?.type === "tool_call" || part?.type === "server_tool_call";

// Tool calls are left to `ToolUse`, which knows their outcomes.
const withoutToolCalls = (message) =>
  Array.isArray(message?.parts) ? { ...message, parts: message.parts.filter((part) => !isToolCall(part)) } : message;

export function Answer({ call: { prompt, output, tool_calls, remarks }, children }) {
  const said = output.map(withoutToolCalls).filter((message) => message?.parts?.length !== 0);
  const answered = said.length + tool_calls.length + remarks.length > 0;
  if (!prompt && !answered && !children) return null;
  return html`<section aria-label="Prompt and answer">
    ${
      prompt &&
      html`<div class="message">
        <div class="role">Prompt</div>
        <div class="text">${prompt}</div>
      </div>`
    }
    ${
      answered &&
      html`<div class="message">
        <div class="role">Answer</div>
        <div class="stack">
          ${said.map((message) => html`<${Parts} message=${message} />`)}
          ${tool_calls.map((use) => html`<${ToolUse} use=${use} />`)}
          ${remarks.map((remark) => html`<${Notice} tone="warn">${remark}<//>`)}
        </div>
      </div>`
    }
    ${children}
  </section>`;
}
