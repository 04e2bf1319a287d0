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

/** A tool's arguments or result. A result may be parts, such as a screenshot. */
export const Value = ({ value }) =>
  Array.isArray(value) && value.some((part) => part?.type === "blob")
    ? html`<div class="stack"><${Parts} message=${{ parts: value }} /></div>`
    : html`<${Text} code value=${value} />`;

function Exchange({ verb, name, value, bad }) {
  return html`<div class=${bad ? "exchange bad" : "exchange"}>
    <div><span class="muted">${verb}</span> <code class="strong">${pretty(name)}</code></div>
    <${Value} value=${value} />
  </div>`;
}

/**
 * An image is drawn from its stored bytes. In an <img>, and at a data: address, a recorded SVG can neither run nor fetch.
 * Whatever is not an image, or was cut short when it was recorded, is only named.
 */
function Inline({ part: { mime_type, modality, content } }) {
  const [broken, setBroken] = useState(false);
  const [whole, setWhole] = useState(false);
  const type = /^image\/[\w.+-]+$/.test(mime_type) ? mime_type : modality === "image" && !mime_type && "image/png";
  if (!type || typeof content !== "string" || broken) {
    const note = typeof content === "string" ? "Inline data that cannot be shown here" : "Its data was not kept";
    return html`<${Exchange} verb="Attachment" name=${mime_type ?? modality} value=${note} />`;
  }
  // Google's SDK sends the URL-safe alphabet.
  const address = `data:${type};base64,${content.replaceAll("-", "+").replaceAll("_", "/")}`;
  return html`<button
    class="plain picture"
    aria-expanded=${whole}
    title="Enlarge or shrink"
    onClick=${() => setWhole(!whole)}
  >
    <img src=${address} alt="Attached image" onError=${() => setBroken(true)} />
  </button>`;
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
      return html`<${Inline} part=${part} />`;
    case "uri":
    case "file":
      return html`<${Exchange}
        verb="Attachment"
        name=${part.mime_type ?? part.modality}
        value=${part.uri ?? part.file_id}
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
