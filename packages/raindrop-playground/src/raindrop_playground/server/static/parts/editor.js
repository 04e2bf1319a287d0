// A JSON editor. CodeMirror loads on first use, and sits in a shadow root so that it needs no inline style sheet.
import { html, useEffect, useRef, useState } from "../vendor/preact.js";

const EXCERPT = 24;

const codeMirror = () => import("../vendor/codemirror.js");

function isMistyped(text) {
  try {
    JSON.parse(text);
    return false;
  } catch {
    return text.trim() !== "";
  }
}

/** Where mistyped text stops being JSON. The browser's own message often gives no place, so the editor's parser does. */
function faultIn(cm, text) {
  const cursor = cm.json().language.parser.parse(text).cursor();
  while (!cursor.type.isError && cursor.next());
  const skipped = cursor.type.isError ? text.slice(cursor.from).search(/\S/) : -1;
  if (skipped < 0) return { at: text.trimEnd().length - 1, message: "the JSON is not finished" };
  const at = cursor.from + skipped;
  return { at, message: `${text.slice(at).match(/^(\w{1,20}|.)/su)[0]} is not expected here` };
}

/** Says where a text stops being JSON, if it does. */
export function JsonFault({ text }) {
  const [cm, setCm] = useState();
  const mistyped = isMistyped(text);
  useEffect(() => void (mistyped && codeMirror().then(setCm)), [mistyped]);
  if (!mistyped || !cm) return null;
  const { at, message } = faultIn(cm, text);
  const lines = text.slice(0, at).split("\n");
  const before = lines.at(-1).trimStart().slice(-EXCERPT);
  const after = text.slice(at + 1, at + EXCERPT).split("\n")[0];
  return html`<p class="notice bad json-fault">
    Line ${lines.length}, column ${lines.at(-1).length + 1}: ${message}.
    <code>${before}<mark>${text[at]}</mark>${after}</code>
  </p>`;
}

function extensions(cm, label, onChange) {
  const lint = (view) => {
    const text = view.state.doc.toString();
    if (!isMistyped(text)) return [];
    const { at, message } = faultIn(cm, text);
    return [{ from: at, to: at + 1, severity: "error", message }];
  };
  return [
    cm.history(),
    cm.keymap.of([{ key: "Mod-Enter", run: () => true }, ...cm.defaultKeymap, ...cm.historyKeymap]),
    cm.json(),
    cm.linter(lint, { delay: 200 }),
    cm.bracketMatching(),
    cm.indentOnInput(),
    cm.EditorView.lineWrapping,
    cm.EditorView.contentAttributes.of({ "aria-label": label }),
    cm.EditorView.updateListener.of((update) => update.docChanged && onChange(update.state.doc.toString())),
    cm.syntaxHighlighting(
      cm.HighlightStyle.define([
        { tag: cm.tags.propertyName, color: "var(--accent)" },
        { tag: [cm.tags.number, cm.tags.bool, cm.tags.null], color: "var(--amber)" },
      ]),
    ),
    cm.EditorView.theme({
      "&": { maxHeight: "24rem" },
      "&.cm-focused": { outline: "none" },
      ".cm-scroller": { font: "var(--code)", overflow: "auto" },
      ".cm-content": { minHeight: "4rem", padding: "6px 2px", caretColor: "var(--text) !important" },
      ".cm-lintRange-error": { backgroundColor: "color-mix(in srgb, var(--red) 35%, transparent)" },
      ".cm-tooltip": { background: "var(--panel) !important", border: "1px solid var(--line)" },
    }),
  ];
}

export function Editor({ value, label, onChange, focus = false }) {
  const host = useRef();
  const view = useRef();
  const latest = useRef();
  latest.current = { value, onChange };

  useEffect(() => {
    codeMirror().then((cm) => {
      if (!host.current) return;
      const report = (text) => text !== latest.current.value && latest.current.onChange(text);
      const root = host.current.attachShadow({ mode: "open" });
      const doc = latest.current.value;
      view.current = new cm.EditorView({ doc, root, parent: root, extensions: extensions(cm, label, report) });
      if (focus) view.current.focus();
    });
    return () => view.current?.destroy();
  }, []);

  useEffect(() => {
    const doc = view.current?.state.doc;
    const insert = latest.current.value;
    if (doc && doc.toString() !== insert) view.current.dispatch({ changes: { from: 0, to: doc.length, insert } });
  }, [value]);

  return html`<div class="editor" ref=${host} />
    <${JsonFault} text=${value} />`;
}
