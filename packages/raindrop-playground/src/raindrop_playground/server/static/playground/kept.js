// The playground's work outlives a visit to another view, and a reload. It holds prompts, so it ends with the tab.
import { parse } from "../lib/api.js";

const LONG_TEXT = 1000;
const REFERENCE = /"\\u0000source:(\d+)"/g;
const LAST_ADDRESS = "playground";

const benches = new Map();

// This file's address changes with the page's code, so work in an older shape is never read.
const slot = (draft) => `${import.meta.url} ${draft.source}`;

/** A tab may keep about 5 MB, so the long texts and images of the recorded call are saved only as references. */
function longTexts(draft) {
  const found = [];
  JSON.stringify(draft, (key, value) => {
    if (typeof value === "string" && value.length > LONG_TEXT) found.push(value);
    return value;
  });
  return found;
}

function save({ draft, work }) {
  const numbers = new Map(longTexts(draft).map((text, index) => [text, index]));
  const text = JSON.stringify(work, (key, value) => (numbers.has(value) ? `\0source:${numbers.get(value)}` : value));
  try {
    sessionStorage.setItem(slot(draft), text);
    return true;
  } catch {
    return false; // The tab's storage is full.
  }
}

/** The work that was last done on this draft, if any. */
export function recall(draft) {
  if (benches.has(slot(draft))) return benches.get(slot(draft)).work;
  const texts = longTexts(draft);
  const saved = sessionStorage.getItem(slot(draft));
  return saved && parse(saved.replace(REFERENCE, (match, index) => JSON.stringify(texts[index])));
}

export function keep(draft, work) {
  benches.set(slot(draft), { draft, work });
}

export const lastAddress = () => sessionStorage.getItem(LAST_ADDRESS) ?? "/playground";
export const keepAddress = () => sessionStorage.setItem(LAST_ADDRESS, location.pathname + location.search);

const saveAll = () => [...benches.values()].map(save).every(Boolean);

// A hidden tab may be discarded without notice. If work does not fit, the browser asks before it is lost.
addEventListener("visibilitychange", saveAll);
addEventListener("beforeunload", (event) => saveAll() || event.preventDefault());
