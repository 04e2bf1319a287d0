import { html, useEffect, useRef, useState } from "../vendor/preact.js";
import { stream, useApi } from "../lib/api.js";
import { link } from "../lib/router.js";
import { Loaded, Remove, useTitle } from "../parts/common.js";
import { toolCount } from "../parts/verdicts.js";
import { Conversation } from "../playground/conversation.js";
import { newKey, toDraft, toVariant } from "../playground/draft.js";
import { Preview, Results } from "../playground/results.js";
import { Settings } from "../playground/settings.js";
import { Tools } from "../playground/tools.js";

// Each running variant holds one of the six connections that a browser allows to a host.
const LETTERS = "ABCD";
const MOST_RUNS = 50;

// Edits outlive a visit to another view, by their source. They hold prompts, so they are not written to disk.
const kept = new Map();

function Variant({ letter, variant, providers, suggestion, batch, update, onAppend, onRemove }) {
  const provider = providers.find(({ name }) => name === variant.provider);
  const prepared = useApi("/api/replay/prepare", { body: toDraft(variant), delay: 200 });
  return html`<div class="variant panel" role="region" aria-label="Variant ${letter}">
    ${
      onRemove &&
      html`<header>
        <h2 class="clip">
          Variant ${letter}
          <span class="muted"
            >${[variant.model, toolCount(toDraft(variant).tools ?? [])].filter(Boolean).join(" · ")}</span
          >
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
        <header><h2>Answer</h2></header>
        <${Preview} answer=${prepared} variant=${variant} update=${update} />
        <${Results} batch=${batch} onAppend=${onAppend} />
      </section>
    </div>
  </div>`;
}

/** The latest batch of runs of each variant, by the variant's key. */
function useBatches() {
  const [batches, setBatches] = useState({});
  const controllers = useRef({});
  const stop = (key) => controllers.current[key]?.abort();
  const stopAll = () => Object.keys(controllers.current).forEach(stop);
  useEffect(() => stopAll, []);

  async function run(variant, repeat) {
    stop(variant.key);
    const { signal } = (controllers.current[variant.key] = new AbortController());
    let batch = { key: newKey(), running: true, runs: Array(repeat).fill({}) };
    const show = (changes) => {
      batch = { ...batch, ...changes };
      const shown = batch;
      setBatches((all) => (all[variant.key]?.key > shown.key ? all : { ...all, [variant.key]: shown }));
    };
    show();
    let ending = { outcome: "incomplete" };
    try {
      for await (const event of stream(link("/api/replay", { repeat }), toDraft(variant), signal))
        show({ runs: batch.runs.with(event.run, event) });
    } catch (error) {
      ending = signal.aborted ? { outcome: "cancelled" } : { outcome: "failed", error: error.message };
    }
    const refused = ending.error && batch.runs.every((one) => !one.type);
    const runs = batch.runs.map((one) => (one.outcome ? one : { ...one, ...ending }));
    show({ running: false, runs: refused ? [{ ...ending, outcome: "not sent" }] : runs });
  }
  return { batches, run, stop, stopAll };
}

function Bench({ draft, providers, suggestion }) {
  const [variants, setVariants] = useState(() => kept.get(draft.source) ?? [toVariant(draft)]);
  kept.set(draft.source, variants);
  const [repeat, setRepeat] = useState("1");
  const { batches, run, stop, stopAll } = useBatches();
  const running = variants.some(({ key }) => batches[key]?.running);
  const times = Math.min(MOST_RUNS, Math.max(1, Math.trunc(repeat) || 1));
  const runAll = () => running || (setRepeat(String(times)), variants.forEach((variant) => run(variant, times)));

  const update = (key) => (changes) =>
    setVariants((all) =>
      all.map((one) =>
        one.key === key ? { ...one, ...(typeof changes === "function" ? changes(one) : changes) } : one,
      ),
    );
  const append = (variant) => (added, again) => {
    const changes = { messages: [...variant.messages, ...added] };
    // A forced choice would make the model call the tool again instead of reading its result.
    if (again && ["tool", "required"].includes(variant.choice?.type)) changes.choice = { type: "auto" };
    update(variant.key)(changes);
    if (again) run({ ...variant, ...changes }, times);
  };
  const remove = (key) => () => (stop(key), setVariants(variants.filter((one) => one.key !== key)));

  return html`<div
    class="page"
    onKeyDown=${(event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && runAll()}
  >
    <header class="page-head">
      <h1>Playground</h1>
      <span class="muted grow source"
        >${draft.source && html`from call <a href="/calls/${draft.source}"><code>${draft.source.slice(-16)}</code></a>`}</span
      >
      <button onClick=${() => (stopAll(), setVariants([toVariant(draft)]))}>Reset</button>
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
      <button class="primary" title="Ctrl+Enter" onClick=${running ? stopAll : runAll}>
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
            update=${update(variant.key)}
            onAppend=${append(variant)}
            onRemove=${variants.length > 1 && remove(variant.key)}
          />`,
      )}
    </div>
  </div>`;
}

export function Playground({ query }) {
  useTitle("Playground");
  const providers = useApi("/api/replay/providers");
  const draft = useApi(link("/api/replay/draft", { call: query.call }));
  return html`<${Loaded} answer=${providers}>
    ${(providers) =>
      html`<${Loaded} answer=${draft}>
        ${(draft) => html`<${Bench} key=${draft.source} draft=${draft} providers=${providers} suggestion=${query.tool} />`}
      <//>`}
  <//>`;
}
