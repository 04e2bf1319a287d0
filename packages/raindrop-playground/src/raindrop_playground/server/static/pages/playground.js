import { html, useLayoutEffect, useState } from "../vendor/preact.js";
import { useApi } from "../lib/api.js";
import { link } from "../lib/router.js";
import { Loaded, Notice, Remove, useListener, useTitle } from "../parts/common.js";
import { toolCount } from "../parts/verdicts.js";
import { useBatches } from "../playground/batches.js";
import { Conversation } from "../playground/conversation.js";
import { continued, newKey, offered, renamed, toDraft, toVariant, unreadable } from "../playground/draft.js";
import { keep, keepAddress, recall } from "../playground/kept.js";
import { Preview } from "../playground/preview.js";
import { Results } from "../playground/results.js";
import { Settings } from "../playground/settings.js";
import { Tools } from "../playground/tools.js";
import { TrialDialog } from "../trials/starting.js";

// Each running variant holds one of the six connections that a browser allows to a host.
const LETTERS = "ABCD";
const MOST_RUNS = 50;

function Variant({ letter, variant, providers, suggestion, batch, refusal, update, onReply, onGoOn, onRemove }) {
  const provider = providers.find(({ name }) => name === variant.provider);
  const draft = toDraft(variant);
  const prepared = useApi("/api/replay/prepare", { body: draft, delay: 200 });
  const fault = unreadable(variant);
  const stale = batch && (Boolean(fault) || JSON.stringify(batch.sent) !== JSON.stringify(draft));
  const [trying, setTrying] = useState(false);
  return html`<div class="variant panel" role="region" aria-label="Variant ${letter}">
    ${trying && html`<${TrialDialog} draft=${draft} renamed=${renamed(variant)} onClose=${() => setTrying(false)} />`}
    ${
      onRemove &&
      html`<header>
        <h2 class="clip">
          Variant ${letter}
          <span class="muted">${[variant.model, toolCount(offered(variant))].filter(Boolean).join(" · ")}</span>
        </h2>
        <${Remove} label="Remove variant ${letter}" onClick=${onRemove} />
      </header>`
    }
    <div class="columns">
      <div class="prompt">
        <${Settings} variant=${variant} providers=${providers} provider=${provider} update=${update} />
        <${Conversation} variant=${variant} update=${update} />
      </div>
      <${Tools} variant=${variant} provider=${provider} suggestion=${suggestion} update=${update} />
      <section class="stack answer">
        <header>
          <h2>Answer</h2>
          ${draft.source && html`<button disabled=${Boolean(fault)} onClick=${() => setTrying(true)}>Try on similar calls</button>`}
        </header>
        ${fault ? html`<${Notice} tone="bad">${fault}<//>` : html`<${Preview} answer=${prepared} variant=${variant} update=${update} />`}
        ${refusal && html`<${Notice} tone="bad">The last run was not sent. ${refusal}<//>`}
        <${Results}
          batch=${batch}
          stale=${stale}
          onReply=${onReply}
          onGoOn=${onGoOn}
          onAdd=${(answer) => update(continued(variant, answer))}
        />
      </section>
    </div>
  </div>`;
}

/** `asked` is true from when the user asks for a run until it starts, which is once every edit has been applied. */
function Bench({ draft, providers, suggestion, asked, setAsked }) {
  const [kept] = useState(() => recall(draft));
  const [variants, setVariants] = useState(() => kept?.variants ?? [toVariant(draft)]);
  const [repeat, setRepeat] = useState(kept?.repeat ?? "1");
  const { batches, refusals, change, run, stop, stopAll } = useBatches(kept?.batches);
  useLayoutEffect(() => keep(draft, { variants, repeat, batches }), [variants, repeat, batches]);
  useLayoutEffect(keepAddress, []);

  const running = variants.some(({ key }) => batches[key]?.running);
  const settled = !variants.some((variant) => offered(variant).some((tool) => tool.edit?.pending));
  const times = Math.min(MOST_RUNS, Math.max(1, Math.trunc(repeat) || 1));

  const update = (key) => (changes) =>
    setVariants((all) =>
      all.map((one) =>
        one.key === key ? { ...one, ...(typeof changes === "function" ? changes(one) : changes) } : one,
      ),
    );
  const goOn = (variant) => {
    const { runs, reply } = batches[variant.key];
    const longer = continued(variant, runs[reply.index].message, reply.results);
    update(variant.key)(longer);
    change(variant.key, (batch) => ({ ...batch, reply: null }));
    run(longer, times);
  };
  const remove = (key) => {
    stop(key);
    change(key, () => null);
    setVariants((all) => all.filter((one) => one.key !== key));
  };
  const reset = () => {
    variants.forEach(({ key }) => remove(key));
    setVariants([toVariant(draft)]);
  };

  useLayoutEffect(() => {
    if (!asked || !settled) return;
    setAsked(false);
    setRepeat(String(times));
    for (const variant of variants) {
      if (batches[variant.key]?.reply?.results.some(Boolean)) goOn(variant);
      else if (!running) run(variant, times);
    }
  }, [asked, settled]);

  return html`<div class="page">
    <header class="page-head">
      <h1>Playground</h1>
      <span class="muted grow source"
        >${
          draft.source &&
          html`from call <a href="/calls/${draft.source}"><code>${draft.source.slice(-16)}</code></a> ·
            <a href="/playground">Start empty</a>`
        }</span
      >
      <button onClick=${reset}>Reset</button>
      <button
        disabled=${variants.length === LETTERS.length}
        onClick=${() => setVariants([...variants, { ...variants.at(-1), key: newKey() }])}
      >
        Add variant
      </button>
      <label class="row muted"
        >Runs
        <input
          class="short"
          type="number"
          min="1"
          max=${MOST_RUNS}
          value=${repeat}
          onInput=${({ target }) => setRepeat(target.value)}
      /></label>
      <button class="primary" title="Ctrl+Enter" onClick=${running ? stopAll : () => setAsked(true)}>
        ${running ? "Stop" : "Run"}
      </button>
    </header>
    <div class=${variants.length > 1 ? "variants several" : "variants"}>
      ${variants.map(
        (variant, index) =>
          html`<${Variant}
            key=${variant.key}
            letter=${LETTERS[index]}
            variant=${variant}
            providers=${providers}
            suggestion=${suggestion}
            batch=${batches[variant.key]}
            refusal=${refusals[variant.key]}
            update=${update(variant.key)}
            onReply=${(reply) => change(variant.key, (batch) => ({ ...batch, reply }))}
            onGoOn=${() => goOn(variant)}
            onRemove=${variants.length > 1 && (() => remove(variant.key))}
          />`,
      )}
    </div>
  </div>`;
}

function Opened({ query }) {
  const providers = useApi("/api/replay/providers");
  const draft = useApi(link("/api/replay/draft", { call: query.call }));
  // The shortcut works wherever the focus is, and while the draft is still loading.
  const [asked, setAsked] = useState(false);
  useListener("keydown", (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || event.target.closest("dialog")) return;
    event.preventDefault();
    setAsked(true);
  });
  const bench = { suggestion: query.tool, asked, setAsked };
  return html`<${Loaded} answer=${providers}>
    ${(providers) =>
      html`<${Loaded} answer=${draft}>
        ${(draft) => html`<${Bench} draft=${draft} providers=${providers} ...${bench} />`}
      <//>`}
  <//>`;
}

export function Playground({ query }) {
  useTitle("Playground");
  return html`<${Opened} key=${query.call ?? ""} query=${query} />`;
}
