// The URL is the page's state: every view, selection and filter can be linked to.
import { useLayoutEffect, useState } from "../vendor/preact.js";

const changed = () => dispatchEvent(new Event("popstate"));

export function navigate(url, { replace = false } = {}) {
  const samePage = new URL(url, location).pathname === location.pathname;
  history[replace ? "replaceState" : "pushState"](null, "", url);
  if (!samePage) scrollTo(0, 0);
  changed();
}

export function link(path, query = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== ""));
  return search.size ? `${path}?${search}` : path;
}

export const currentQuery = () => Object.fromEntries(new URLSearchParams(location.search));
export const here = (changes) => link(location.pathname, { ...currentQuery(), ...changes });
export const setQuery = (changes) => navigate(here(changes), { replace: true });
export const whyLink = (tool, query) => link(`/why/${encodeURIComponent(tool)}`, query);

export function useLocation() {
  const [, setHref] = useState();
  useLayoutEffect(() => {
    const update = () => setHref(location.href);
    addEventListener("popstate", update);
    return () => removeEventListener("popstate", update);
  }, []);
  return { path: location.pathname, query: currentQuery() };
}

addEventListener("click", (event) => {
  const anchor = event.target.closest?.("a[href^='/']:not([target])");
  if (!anchor || event.button || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  navigate(anchor.getAttribute("href"));
});
