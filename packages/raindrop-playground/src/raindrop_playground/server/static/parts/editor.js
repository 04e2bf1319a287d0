// A JSON editor. CodeMirror loads on first use, and sits in a shadow root so that it needs no inline style sheet.
import { html, useEffect, useRef } from "../vendor/preact.js";

function extensions(cm, label, onChange) {
  const lint = cm.jsonParseLinter();
  return [
    cm.history(),
    cm.keymap.of([{ key: "Mod-Enter", run: () => true }, ...cm.defaultKeymap, ...cm.historyKeymap]),
    cm.json(),
    cm.linter((view) => (view.state.doc.length ? lint(view) : [])),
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
    import("../vendor/codemirror.js").then((cm) => {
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

  return html`<div class="editor" ref=${host} />`;
}
