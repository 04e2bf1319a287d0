// Makes a long list one stop for the Tab key. The arrow keys, Home and End move between its `data-item` elements.
import { useLayoutEffect, useRef } from "../vendor/preact.js";
import { useListener } from "./common.js";

const CONTROLS = "a, button, input, summary";

const controlsOf = (item) => (item.matches(CONTROLS) ? [item] : [...item.querySelectorAll(CONTROLS)]);

/** `list` is the ref of the list's element. */
export function useRoving(list) {
  const visited = useRef();
  const items = () => [...(list.current?.querySelectorAll("[data-item]") ?? [])];
  const itemAt = ({ target }) => list.current?.contains(target) && target.closest("[data-item]");

  const arrange = () => {
    const all = items();
    const stop = all.includes(visited.current) ? visited.current : (all.find((item) => item.ariaCurrent) ?? all[0]);
    for (const item of all) for (const control of controlsOf(item)) control.tabIndex = item === stop ? 0 : -1;
  };
  useLayoutEffect(arrange);

  useListener("focusin", (event) => {
    if (!itemAt(event)) return;
    visited.current = itemAt(event);
    arrange();
  });

  useListener("keydown", (event) => {
    const item = itemAt(event);
    if (!item || !event.target.matches(CONTROLS)) return;
    const all = items();
    const at = all.indexOf(item);
    const next = all[{ ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: all.length - 1 }[event.key]];
    if (!next) return;
    event.preventDefault();
    const controls = controlsOf(next);
    (controls[controlsOf(item).indexOf(event.target)] ?? controls[0]).focus();
  });
}
