// A variant is the server's draft with its tools as rows, so that a tool can be switched off without being lost.
// Tools stay JSON text throughout: JavaScript objects would reorder a schema's numeric keys.
import { parse } from "../lib/api.js";

// Keys are random, as a counter would start again after a reload and meet the keys that were kept.
export const newKey = () => Math.random();

/**
 * `text` is the canonical tool. `chosenAs` is the name by which the variant's tool choice knows it. A row that was
 * typed in also has `edit`, which is `pending` until the server has applied it or has given its `error`.
 */
export const toolRow = ({ name, text }) => ({ key: newKey(), name, chosenAs: name, text, on: true });
export const textPart = (content = "") => ({ type: "text", content });
export const message = (role) => ({ role, parts: [role === "tool" ? toolResult({}, "") : textPart()] });
export const toolResult = ({ id, name }, response) => ({ type: "tool_call_response", id, name, response });
export const toolCalls = (message) => message.parts.filter((part) => part.type === "tool_call");
export const replaced = (list, index, item) => (item === undefined ? list.toSpliced(index, 1) : list.with(index, item));
export const offered = (variant) => (variant.tools ?? []).filter((tool) => tool.on);

function recordedRow(text) {
  const { namespace, name } = parse(text);
  const recordedAs = namespace ? `${namespace}.${name}` : name;
  return { ...toolRow({ name: recordedAs, text }), recordedAs };
}

export function toVariant({ tools, extra_body, ...draft }) {
  const messages = draft.source || draft.messages.length ? draft.messages : [message("user")];
  return { ...draft, messages, key: newKey(), tools: tools && tools.map(recordedRow), extra: "", visited: {} };
}

export function jsonOrText(text) {
  try {
    return parse(text);
  } catch {
    return text;
  }
}

/** The variant's tool choice, with each tool under the name that it has now. */
export function currentChoice({ choice, tools }) {
  const current = (name) => tools?.find((tool) => tool.chosenAs === name)?.name ?? name;
  return choice && { ...choice, toolName: current(choice.toolName), allowed: choice.allowed?.map(current) };
}

export function toDraft(variant) {
  const { key, tools, extra, visited, ...draft } = variant;
  return {
    ...draft,
    tools: tools && offered(variant).map((tool) => tool.text),
    choice: currentChoice(variant),
    extra_body: extra.trim() ? jsonOrText(extra) : {},
  };
}

/** From the recorded name to the new one. The draft alone cannot tell a renamed tool from a removed and an added one. */
export function renamed(variant) {
  const tools = offered(variant).filter(({ name, recordedAs }) => recordedAs && recordedAs !== name);
  return Object.fromEntries(tools.map(({ name, recordedAs }) => [recordedAs, name]));
}

/** Why the variant cannot be sent as it is shown, if an edit of a tool cannot be read. */
export function unreadable(variant) {
  const tool = offered(variant).find((each) => each.edit?.error);
  return tool && `The edit of ${tool.name} cannot be read: ${tool.edit.error}`;
}

/** An address and a key do not follow a variant to another provider. They and the model return when it comes back. */
export function withProvider({ provider, model, base_url, key_env, visited }, next) {
  return {
    provider: next,
    base_url: null,
    key_env: null,
    ...visited[next],
    visited: { ...visited, [provider]: { model, base_url, key_env } },
  };
}

/** The variant with an answer added to its messages, and with the results of that answer's tool calls, if any. */
export function continued(variant, { finish_reason, ...answer }, results = []) {
  const calls = toolCalls(answer);
  const added = results.map((result, index) => ({ role: "tool", parts: [toolResult(calls[index], result)] }));
  // A forced choice would make the model call the tool again instead of reading its result.
  const freed = added.length > 0 && ["tool", "required"].includes(variant.choice?.type);
  return {
    ...variant,
    messages: [...variant.messages, answer, ...added],
    choice: freed ? { type: "auto" } : variant.choice,
  };
}
