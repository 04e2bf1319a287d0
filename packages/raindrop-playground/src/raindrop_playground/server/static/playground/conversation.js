// Edits messages in place. Fields that are not shown, such as signatures, stay on their parts.
import { html, useRef, useState } from "../vendor/preact.js";
import { pretty } from "../lib/format.js";
import { Remove } from "../parts/common.js";
import { JsonFault } from "../parts/editor.js";
import { Part } from "../parts/messages.js";
import { jsonOrText, message, replaced, textPart } from "./draft.js";

// For browsers that cannot size a field to its content.
const rows = (text) => Math.min(10, 1 + Math.ceil(String(text).length / 50));

/** Shows what was typed rather than its parsed form, so that typing JSON does not reformat it. */
function JsonArea({ label, value, read, onChange }) {
  const typed = useRef();
  const edit = ({ target }) => {
    typed.current = { text: target.value, value: read(target.value) };
    onChange(typed.current.value);
  };
  const text = typed.current && typed.current.value === value ? typed.current.text : pretty(value);
  return html`<textarea
      class="code"
      rows=${rows(text)}
      aria-label=${label}
      spellcheck=${false}
      value=${text ?? ""}
      onInput=${edit}
    />${read === jsonOrText && html`<${JsonFault} text=${text ?? ""} />`}`;
}

function PartEditor({ role, part, onChange }) {
  // A result that was JSON stays JSON, though it is mere text while it is half typed.
  const [plainResult] = useState(typeof part.response === "string");
  const set = (name) => (event) => onChange({ ...part, [name]: event.target.value });
  if (part.type === "text")
    return html`<textarea
      rows=${rows(part.content)}
      aria-label="${role} message"
      value=${part.content}
      onInput=${set("content")}
    />`;
  if (part.type !== "tool_call" && part.type !== "tool_call_response")
    return html`<div class="row top">
      <div class="grow"><${Part} part=${part} /></div>
      <${Remove} label="Remove part" onClick=${() => onChange()} />
    </div>`;
  const [verb, field] = part.type === "tool_call" ? ["Calls", "arguments"] : ["Result of", "response"];
  const read = field === "response" && plainResult ? String : jsonOrText;
  return html`<div class="exchange">
    <div class="row">
      <span class="muted">${verb}</span>
      <input
        class="bare code strong"
        aria-label="Tool name"
        placeholder="tool name"
        value=${part.name ?? ""}
        onInput=${set("name")}
      />
      <input
        class="bare code muted"
        aria-label="Call id"
        placeholder="call id"
        value=${part.id ?? ""}
        onInput=${set("id")}
      />
    </div>
    <${JsonArea}
      label="Tool ${field}"
      value=${part[field]}
      read=${read}
      onChange=${(value) => onChange({ ...part, [field]: value })}
    />
  </div>`;
}

function MessageEditor({ role, parts, onChange }) {
  return html`<div class="message">
    <div class="role">${role}</div>
    <div class="row top">
      <div class="stack grow">
        ${parts.map((part, index) => html`<${PartEditor} role=${role} part=${part} onChange=${(next) => onChange(replaced(parts, index, next))} />`)}
      </div>
      <${Remove} label="Remove ${role} message" onClick=${() => onChange([])} />
    </div>
  </div>`;
}

export function Conversation({ variant: { system, messages }, update }) {
  const edit = (index) => (parts) =>
    update({ messages: replaced(messages, index, parts.length ? { ...messages[index], parts } : undefined) });
  const add = (role) =>
    html`<button class="link" onClick=${() => update({ messages: [...messages, message(role)] })}>+ ${role}</button>`;
  return html`<section>
    <header>
      <h2>Messages</h2>
      ${!system.length && html`<button class="link" onClick=${() => update({ system: [textPart()] })}>+ system</button>`}
      ${["user", "assistant", "tool"].map(add)}
    </header>
    ${system.length > 0 && html`<${MessageEditor} role="system" parts=${system} onChange=${(system) => update({ system })} />`}
    ${messages.map(({ role, parts }, index) => html`<${MessageEditor} role=${role} parts=${parts} onChange=${edit(index)} />`)}
  </section>`;
}
