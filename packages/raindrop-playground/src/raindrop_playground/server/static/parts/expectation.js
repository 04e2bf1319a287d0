// What a call should have done. A trial judges the call against this, rather than against its recorded answer.
import { html, useLayoutEffect, useRef, useState } from "../vendor/preact.js";
import { write } from "../lib/api.js";
import { Badge, Notice, Remove } from "./common.js";
import { Names } from "./verdicts.js";

/** Whether a call did what was expected of it, if anything was. */
export function Expected({ call: { expected, called, ending } }) {
  if (!expected || ending === "unrecorded") return null;
  const met = new Set(expected).symmetricDifference(new Set(called)).size === 0;
  const title = `It should call ${expected.join(", ") || "no tool"}.`;
  return html`<${Badge} tone=${met ? "good" : "bad"} title=${title}>${met ? "as expected" : "not as expected"}<//>`;
}

export const Decision = ({ names, tone }) =>
  names.length ? html`<${Names} names=${names} tone=${tone} />` : html`<span class="muted">no tool</span>`;

function Form({ suggested, onSave, onCancel }) {
  const [typed, setTyped] = useState(suggested.join(", "));
  const field = useRef();
  useLayoutEffect(() => field.current.select(), []);
  const names = typed.split(/[\s,]+/).filter(Boolean);
  const submit = (event) => {
    event.preventDefault();
    onSave(names);
  };
  return html`<form class="row" onSubmit=${submit}>
    <input
      ref=${field}
      class="grow"
      list="tool-names"
      spellcheck=${false}
      aria-label="Tools that it should have called"
      placeholder="A tool, or several with commas"
      value=${typed}
      onInput=${({ target }) => setTyped(target.value)}
    />
    <button disabled=${!names.length}>Save</button>
    <button type="button" onClick=${() => onSave([])}>No tool</button>
    <${Remove} label="Cancel" onClick=${onCancel} />
  </form>`;
}

/** `tool` is the tool in question, if there is one. It is the likeliest to be wanted. */
export function Expectation({ call, tool }) {
  const [editing, setEditing] = useState(false);
  const [failure, setFailure] = useState();
  const save = async (tools) => {
    try {
      await write(tools ? "PUT" : "DELETE", `/api/calls/${call.trace_id}:${call.id}/expected`, tools && { tools });
      setEditing(false);
      setFailure(null);
    } catch (error) {
      setFailure(error.message);
    }
  };
  const edit = (label) => html`<button class="link" onClick=${() => setEditing(true)}>${label}</button>`;
  const shown = call.expected
    ? html`<div class="row wrapping">
        <${Decision} names=${call.expected} tone="info" />
        <${Expected} call=${call} />
        ${edit("Change")}
        <${Remove} label="Remove the expectation" onClick=${() => save(null)} />
      </div>`
    : edit("Mark what it should have done");
  const suggested = call.expected ?? (tool ? [tool] : [...new Set(call.called)]);
  return html`<div class="message" role="group" aria-label="Expectation">
    <div class="role">${(call.expected || editing) && "Expected"}</div>
    <div class="stack">
      ${editing ? html`<${Form} suggested=${suggested} onSave=${save} onCancel=${() => setEditing(false)} />` : shown}
      ${failure && html`<${Notice} tone="bad">${failure}<//>`}
    </div>
  </div>`;
}
