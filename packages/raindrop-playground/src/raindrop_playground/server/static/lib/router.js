// The URL is the page's state: every view, selection and filter can be linked to, and Back returns to it.
import { useLayoutEffect, useState } from "../vendor/preact.js";

const REMEMBERED_VISITS = 20;

const visits = new Map();
let restoring = new AbortController();

/** What the views noted during this entry of the browser's history, which they find again after Back or Forward. */
export function visit() {
  if (!history.state?.id) history.replaceState({ ...history.state, id: Math.random() }, "");
  const { id } = history.state;
  if (!visits.has(id)) visits.set(id, {});
  if (visits.size > REMEMBERED_VISITS) visits.delete(visits.keys().next().value);
  return visits.get(id) ?? {};
}

function notePlace() {
  const row = document.activeElement.closest("[data-row]")?.getAttribute("href");
  history.replaceState({ ...history.state, top: scrollY, row }, "");
}

/** The browser would scroll at once, before the view has its rows. This follows the view as it grows. */
function restorePlace() {
  restoring.abort();
  const { top = 0, row } = history.state ?? {};
  const controller = (restoring = new AbortController());
  const observer = new ResizeObserver(() => {
    scrollTo(0, top);
    if (row) document.querySelector(`[data-row][href="${CSS.escape(row)}"]`)?.focus({ preventScroll: true });
    if (Math.abs(scrollY - top) < 1) controller.abort();
  });
  observer.observe(document.body);
  controller.signal.onabort = () => observer.disconnect();
  for (const type of ["wheel", "pointerdown", "keydown"])
    addEventListener(type, () => controller.abort(), { signal: controller.signal });
}

export function navigate(url, { replace = false } = {}) {
  const target = new URL(url, location);
  const turned = target.searchParams.get("cursor") !== (currentQuery().cursor ?? null);
  const samePage = target.pathname === location.pathname && !turned;
  restoring.abort();
  notePlace();
  if (replace || target.href === location.href) history.replaceState(history.state, "", url);
  else history.pushState(null, "", url);
  if (!samePage) scrollTo(0, 0);
  dispatchEvent(new Event("navigated"));
}

export function link(path, query = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== ""));
  return search.size ? `${path}?${search}` : path;
}

export const currentQuery = () => Object.fromEntries(new URLSearchParams(location.search));
export const here = (changes) => link(location.pathname, { ...currentQuery(), ...changes });
export const setQuery = (changes, options) => navigate(here(changes), options);
export const whyLink = (tool, query) => link(`/why/${encodeURIComponent(tool)}`, query);
export const callLink = ({ id, trace_id }, tool) => link(`/traces/${trace_id}`, { span: id, tool });

export function useLocation() {
  const [, setHref] = useState();
  useLayoutEffect(() => {
    const update = () => setHref(location.href);
    addEventListener("navigated", update);
    return () => removeEventListener("navigated", update);
  }, []);
  return { path: location.pathname, query: currentQuery() };
}

history.scrollRestoration = "manual";
restorePlace();
addEventListener("scrollend", () => restoring.signal.aborted && notePlace());
addEventListener("popstate", () => {
  dispatchEvent(new Event("navigated"));
  restorePlace();
});
addEventListener("click", (event) => {
  const anchor = event.target.closest?.("a[href^='/']:not([target])");
  if (!anchor || event.button || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  navigate(anchor.getAttribute("href"));
});
