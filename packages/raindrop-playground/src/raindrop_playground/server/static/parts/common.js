import { html, useEffect, useLayoutEffect, useRef, useState } from "../vendor/preact.js";

export const Notice = ({ tone = "", children }) =>
  html`<p class="notice ${tone}" role=${tone === "bad" ? "alert" : null}>${children}</p>`;

export const Badge = ({ tone = "", title, children }) =>
  html`<span class="badge ${tone}" title=${title}>${children}</span>`;

export const Remove = ({ label, onClick }) =>
  html`<button class="icon" aria-label=${label} title=${label} onClick=${onClick}>×</button>`;

/** A tool's name is never cut short, as long ones often differ only in a word. It breaks between words if it must. */
export const Name = ({ name }) =>
  html`<code class="tool-name"
    >${String(name)
      .split(/(?<=[_./-])(?![_./-])/)
      .map((word) => html`${word}<wbr />`)}</code
  >`;

/** The server's sentences put code between backticks. */
export const prose = (text = "") =>
  text.split("`").map((piece, index) => (index % 2 ? html`<code>${piece}</code>` : piece));

export const Meter = ({ share, tone = "" }) =>
  html`<span class="meter ${tone}"><span style=${{ width: share ? `max(2px, ${100 * share}%)` : 0 }} /></span>`;

/** Renders `children(data)` once an answer of `useApi` has arrived. */
export function Loaded({ answer, children }) {
  if (answer.error) return html`<${Notice} tone="bad">${answer.error.message}<//>`;
  return answer.data ? children(answer.data) : html`<p class="loading">Loading…</p>`;
}

/** A disclosure whose content is rendered only while it is open. */
export function Fold({ summary, children, class: classes, open: openAtFirst = false }) {
  const [open, setOpen] = useState(openAtFirst);
  return html`<details class=${classes} open=${open} onToggle=${(event) => setOpen(event.target.open)}>
    <summary>${summary}</summary>
    ${open && children}
  </details>`;
}

export const Facts = ({ facts }) =>
  html`<dl class="facts">
    ${Object.entries(facts).map(
      ([name, value]) =>
        value &&
        html`<div>
          <dt>${name}</dt>
          <dd>${value}</dd>
        </div>`,
    )}
  </dl>`;

// The whole row opens its link, while the link itself serves the keyboard and the middle button.
export const openRow = ({ target, currentTarget }) =>
  target.closest("a, button") || getSelection().toString() || currentTarget.querySelector("a").click();

/** Scrolls a box, and not the page, so that its element which matches `selector` is in view. */
export function useReveal(selector, key) {
  const ref = useRef();
  useEffect(() => {
    const item = ref.current?.querySelector(selector)?.getBoundingClientRect();
    if (!item) return;
    const box = ref.current.getBoundingClientRect();
    const outside = (start, end) => Math.max(0, item[end] - box[end]) + Math.min(0, item[start] - box[start]);
    ref.current.scrollBy(outside("left", "right"), outside("top", "bottom"));
  }, [key]);
  return ref;
}

/** Listens on the window for as long as the component is shown. */
export function useListener(type, listener) {
  const latest = useRef();
  latest.current = listener;
  useLayoutEffect(() => {
    const listen = (event) => latest.current(event);
    addEventListener(type, listen);
    return () => removeEventListener(type, listen);
  }, []);
}

export function useTitle(title) {
  useEffect(() => void (document.title = title ? `${title} · Raindrop` : "Raindrop"), [title]);
}
