// A variant is the server's draft with its tools as rows, so that a tool can be switched off without being lost.
// Tools stay JSON text throughout: JavaScript objects would reorder a schema's numeric keys.
import { parse } from "../lib/api.js";

let lastKey = 0;
export const newKey = () => ++lastKey;

export const toolRow = ({ name, text }) => ({ key: newKey(), name, text, on: true });
export const textPart = (content = "") => ({ type: "text", content });
export const message = (role) => ({ role, parts: [role === "tool" ? toolResult({}, "") : textPart()] });
export const toolResult = ({ id, name }, response) => ({ type: "tool_call_response", id, name, response });
export const replaced = (list, index, item) => (item === undefined ? list.toSpliced(index, 1) : list.with(index, item));

function recordedRow(text) {
  const { namespace, name } = parse(text);
  return toolRow({ name: namespace ? `${namespace}.${name}` : name, text });
}

export function toVariant({ tools, extra_body, ...draft }) {
  const messages = draft.source || draft.messages.length ? draft.messages : [message("user")];
  return { ...draft, messages, key: newKey(), tools: tools && tools.map(recordedRow), extra: "" };
}

export function jsonOrText(text) {
  try {
    return parse(text);
  } catch {
    return text;
  }
}

export function toDraft({ key, tools, extra, ...draft }) {
  return {
    ...draft,
    tools: tools && tools.filter((tool) => tool.on).map((tool) => tool.text),
    extra_body: extra.trim() ? jsonOrText(extra) : {},
  };
}
