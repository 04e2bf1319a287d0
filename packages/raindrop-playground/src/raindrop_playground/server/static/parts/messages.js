// Recorded messages. Everything is rendered as text; no recorded address is fetched or linked.
import { html, useState } from "../vendor/preact.js";
import { compact, count, pretty } from "../lib/format.js";

const SHOWN_CHARACTERS = 1500;
const SHOWN_MESSAGES = 6;

export function Text({ value, code = false }) {
  const [whole, setWhole] = useState(false);
  const line = code && typeof value !== "string" ? JSON.stringify(value) : null;
  const text = (line?.length < 80 ? line : pretty(value)) ?? "";
  const cut = !whole && text.length > SHOWN_CHARACTERS;
  return html`<div class=${code ? "text code" : "text"}>
    ${cut ? `${text.slice(0, SHOWN_CHARACTERS)}… ` : text}
    ${cut && html`<button class="link" onClick=${() => setWhole(true)}>Show all ${compact(text.length)} characters</button>`}
  </div>`;
}

function Exchange({ verb, name, value, bad }) {
  return html`<div class=${bad ? "exchange bad" : "exchange"}>
    <div><span class="muted">${verb}</span> <code class="strong">${pretty(name)}</code></div>
    <${Text} code value=${value} />
  </div>`;
}

export function Part({ part, names }) {
  switch (part?.type) {
    case "text":
      return html`<${Text} value=${part.content} />`;
    case "reasoning":
      return html`<details>
        <summary>Reasoning</summary>
        <${Text} value=${part.content ?? "Not readable."} />
      </details>`;
    case "tool_call":
      return html`<${Exchange} verb="Calls" name=${part.name} value=${part.arguments} />`;
    case "tool_call_response":
      return html`<${Exchange}
        verb=${part.is_error ? "Error from" : "Result of"}
        name=${part.name ?? names?.get(part.id) ?? part.id}
        value=${part.response}
        bad=${part.is_error}
      />`;
    case "server_tool_call":
      return html`<${Exchange} verb="The provider runs" name=${part.name} value=${part.server_tool_call} />`;
    case "blob":
    case "uri":
    case "file":
      return html`<${Exchange}
        verb="Attachment"
        name=${part.mime_type ?? part.modality}
        value=${part.uri ?? part.file_id ?? "Inline data"}
      />`;
    default:
      return html`<details>
        <summary>${pretty(part?.type ?? "Part")}</summary>
        <${Text} code value=${part} />
      </details>`;
  }
}

// A span from another instrumentation may hold messages in any shape.
export const Parts = ({ message, names }) =>
  Array.isArray(message?.parts)
    ? message.parts.map((part) => html`<${Part} part=${part} names=${names} />`)
    : html`<${Text} code value=${message} />`;

export function Messages({ messages }) {
  const [all, setAll] = useState(false);
  const calls = messages.flatMap((message) => message?.parts).filter((part) => part?.type === "tool_call");
  const names = new Map(calls.map(({ id, name }) => [id, name]));
  const hidden = all ? 0 : Math.max(0, messages.length - SHOWN_MESSAGES);
  return html`
    ${hidden > 0 && html`<button class="link" onClick=${() => setAll(true)}>Show ${count(hidden, "earlier message")}</button>`}
    ${messages.slice(hidden).map(
      (message) =>
        html`<div class="message">
          <div class="role">${pretty(message?.role)}</div>
          <div class="stack"><${Parts} message=${message} names=${names} /></div>
        </div>`,
    )}
  `;
}
