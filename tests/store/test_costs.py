"""Dollars: for a call, for a trace and for each tool. genai-prices' own arithmetic is the oracle."""

import json
import random
from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data import providers
from genai_prices.types import TieredPrices
from msgspec.structs import replace

from raindrop.records import attributes as names
from raindrop_playground import Filter, StoreError, open_store
from raindrop_playground.prices import published
from raindrop_playground.store.engine import PRICE_STEPS, Tokens
from support.core import run_python
from support.stores import START, call, function

READ, WRITTEN = "gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_write.input_tokens"
DAY = 86_400
LONG, SHORT = function("long", description="x" * 9000), function("short", description="x" * 900)


def used(model="claude-sonnet-4-6", tokens=5000, tools=(LONG, SHORT), provider="anthropic", more=None, **fields):
    usage = {names.INPUT_TOKENS: tokens, names.OUTPUT_TOKENS: tokens and 100}
    return call(
        tools, attributes={names.PROVIDER: provider, names.REQUEST_MODEL: model, **usage, **(more or {})}, **fields
    )


def costs(store):
    return [each.cost_usd for each in store.every_call()]


def test_our_arithmetic_is_the_librarys_for_every_model():
    chance, compared = random.Random(1), 0
    for provider in providers:
        for model in provider.models:
            when = datetime.fromtimestamp(chance.randrange(1_720_000_000, 1_810_000_000), UTC)
            size = chance.choice([900, 40_000, 200_000, 200_001, 600_000])
            terms = chance.choice([{}, {}, {"service_tier": "flex"}, {"speed": "fast"}])
            counts = {"web_searches": 2, "output_audio_tokens": 20}
            usage = genai_prices.Usage(
                input_tokens=size,
                cache_read_tokens=400,
                cache_write_tokens=300,
                cache_write_1h_tokens=100,
                output_tokens=90,
                **counts,
            )
            theirs = model.calc_price(usage, provider, genai_request_timestamp=when, price_context=terms).total_price
            rates = published._sheet(model, terms).rates(int(when.timestamp()) * 10**9, size)
            ours = rates.of_calls(Tokens(size, 90, 400, 300, None, 100), counts)
            assert ours == pytest.approx(float(theirs), abs=1e-12), (provider.id, model.id)
            compared += 1
    assert compared > 2000


def test_the_store_sums_apart_at_every_tier_that_a_model_has():
    dated = [it.prices if isinstance(it.prices, list) else [it] for provider in providers for it in provider.models]
    prices = [price for each in dated for it in each for price in vars(it.prices).values()]
    assert {tier.start for it in prices if isinstance(it, TieredPrices) for tier in it.tiers} <= set(PRICE_STEPS)


def test_a_call_is_priced_with_its_cache_reads_and_writes(holding):
    store = holding([used(more={READ: 3000, WRITTEN: 1500, names.LONG_WRITE_TOKENS: 500})])
    expected = (500 * 3 + 3000 * 0.3 + 1000 * 3.75 + 500 * 6 + 100 * 15) / 1e6
    assert [*costs(store), store.call("last").cost_usd, store.tools().calls_cost_usd] == pytest.approx([expected] * 3)


def test_an_input_count_that_leaves_out_the_cache_is_made_whole(holding):
    (found,) = holding([used(tokens=10, more={READ: 3000})]).every_call()
    assert (found.input_tokens, found.cost_usd) == (3010, pytest.approx((10 * 3 + 3000 * 0.3 + 100 * 15) / 1e6))


def test_what_is_unknown_is_null_and_totals_say_so(holding):
    store = holding([used(trace=1), used("house-blend", trace=1), used(tokens=None, trace=1), used("other", trace=2)])
    assert costs(store) == [0.0165, None, None, None]
    assert [(each.cost_usd, each.unpriced_calls) for each in store.traces().items] == [(None, 1), (0.0165, 2)]
    usage = store.tools()
    assert (usage.calls_cost_usd, usage.unpriced_calls, usage.unpriced_models) == (0.0165, 3, ["house-blend", "other"])
    usage = store.tools(Filter(model="other"))
    assert [usage.cost_usd, usage.never_called.cost_usd, usage.tools[0].cost_usd] == [None] * 3


@pytest.mark.parametrize(
    ("provider", "model", "answered_by", "seller", "priced"),
    [
        ("azure.ai.openai", "my-deployment", "gpt-4o-2024-05-13", "azure", "gpt-4o-2024-05-13"),
        ("aws.bedrock", "us.anthropic.claude-sonnet-4-6", "claude-sonnet-4-6", "aws", "us.anthropic.claude-sonnet-4-6"),
        ("gcp.vertex_ai", "gemini-2.5-pro", None, "google", "gemini-2.5-pro"),
        ("x_ai", "grok-4", None, "x-ai", "grok-4"),
        ("mistral_ai", "mistral-large-latest", None, "mistral", "mistral-large-latest"),
        ("langchain", "gpt-5", None, "openai", "gpt-5"),
        (None, "gpt-5", None, "openai", "gpt-5"),
    ],
)
def test_whose_prices_apply(store, provider, model, answered_by, seller, priced):
    store.write([used(model, provider=provider, more={names.RESPONSE_MODEL: answered_by})])
    usage, when = genai_prices.Usage(input_tokens=5000, output_tokens=100), datetime.fromtimestamp(START / 1e9, UTC)
    theirs = genai_prices.calc_price(usage, priced, provider_id=seller, genai_request_timestamp=when)
    assert costs(store) == [pytest.approx(float(theirs.total_price))]


def test_a_model_on_your_own_machine_is_not_given_a_sellers_price(store):
    store.write([used("gpt-oss-20b", provider="ollama")])
    assert costs(store) == [None]


def test_sums_equal_their_calls_across_dates_tiers_and_off_peak_hours(holding):
    chance = random.Random(2)
    models = [("anthropic", "claude-sonnet-4-5"), ("deepseek", "deepseek-chat"), ("openai", "o3"), ("openai", "gpt-5")]
    extras = [{}, {READ: 700}, {names.BILLING + "service_tier": "flex"}, {names.BILLING + "web_searches": 2}]
    spans = []
    for _ in range(150):
        (provider, model), size = chance.choice(models), chance.choice([800, 5000, 150_000, 250_000])
        at = chance.choice([-300, -299, 0]) * DAY + chance.randrange(DAY)
        spans.append(used(model, size, provider=provider, more=chance.choice(extras), at=at))
    store = holding(spans)
    for filter in (Filter(), Filter(since="2025-03-07T11:00Z", until="2026-01-01T07:00Z"), Filter(search="hi")):
        each = [it.cost_usd for it in store.every_call(filter)]
        assert store.tools(filter).calls_cost_usd == pytest.approx(sum(each))


def test_each_tools_share_is_at_the_rate_that_its_tokens_paid(holding):
    store = holding([used(), used(more={WRITTEN: 4000}), used(more={READ: 4000}), used(more={READ: 1000})])
    long, short = store.call("last").tool_tokens
    whole = long + short
    paid = (whole * (3 + 3.75 + 0.3) + 1000 * 0.3 + (whole - 1000) * 3) / 1e6
    usage = store.tools()
    assert [row.cost_usd for row in usage.tools] == pytest.approx([paid * long / whole, paid * short / whole])
    assert (usage.cost_usd, usage.estimated_tokens) == (pytest.approx(paid), 4 * whole)


def test_estimates_never_exceed_a_calls_input_tokens(holding):
    store = holding([used(tokens=50_000), used(tokens=300)])
    roomy, tight = (sum(store.call(each.id).tool_tokens) for each in list(store.every_call()))
    assert 298 <= tight <= 300 < roomy
    assert store.tools().estimated_tokens == pytest.approx(roomy + 300, abs=2)


def test_the_tools_that_were_never_called(holding):
    deferred = replace(LONG, name="deferred", defer_loading=True)
    usage = holding([used(tools=[LONG, SHORT, deferred], called=["short"])]).tools()
    assert (usage.never_called.tools, usage.never_called.cost_usd) == (["long"], usage.tools[0].cost_usd)


def test_your_own_prices_come_first(tmp_path, store, monkeypatch):
    file = tmp_path / "prices.json"
    own = {"input_mtok": 2, "output_mtok": 10}
    file.write_text(json.dumps({"House-Blend": own, "claude-sonnet-4-6": own | {"cache_read_mtok": 0}}), "utf-16")
    store.write([used("house-blend", more={READ: 1000}), used(more={READ: 1000}), used("claude-haiku-4-5")])
    assert costs(open_store(store.location, prices=file)) == [0.011, 0.009, 0.0055]
    monkeypatch.setenv("RAINDROP_PRICES", str(file))
    assert open_store(store.location).tools().calls_cost_usd == 0.0255


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "No such file"),
        ("", "invalid JSON at line 1"),
        ("[]", "must be an object"),
        ('{"m": 3}', "'m' must have an object of prices"),
        ('{"m": {"input_mtok": 1}}', "'m' lacks output_mtok"),
        ('{"m": {"input": 1}}', "has the key 'input'; the keys are input_mtok"),
        ('{"m": {"input_mtok": "1,5"}}', "input_mtok of 'm' is \"1,5\""),
        ('{"m": {"input_mtok": -1}}', "is -1"),
        ('{"m": {"input_mtok": NaN}}', "is NaN"),
        ('{"m": {"input_mtok": true}}', "is true"),
        ('{"m": {}, "M": {}}', "'m' is given 2 times"),
        pytest.param("[" * 200_000, "nested too deeply|invalid JSON", id="deep"),
        pytest.param(" " * 5_000_000, "larger than 4 MiB", id="large"),
    ],
)
def test_a_bad_prices_file_is_refused_with_its_cause(tmp_path, store, text, message):
    store.write([used()])
    if text is not None:
        (tmp_path / "prices.json").write_text(text)
    with pytest.raises(StoreError, match=f"cannot use the prices in .*prices.json: .*({message})"):
        open_store(store.location, prices=tmp_path / "prices.json").calls()


PRICING = """
    import sys
    from raindrop_playground import open_store

    print(open_store(sys.argv[1]).calls().items[0].cost_usd, "genai_prices" in sys.modules)
"""


def test_the_library_is_loaded_only_for_a_model_that_is_new(tmp_path, store):
    def price():
        return run_python(PRICING, store.location, env={"XDG_CACHE_HOME": str(tmp_path / "cache")}).stdout

    store.write([used()])
    assert [price(), price()] == ["0.0165 True\n", "0.0165 False\n"]
    (kept,) = (tmp_path / "cache").rglob("*.json")
    kept.write_bytes(kept.read_bytes()[:40])
    assert price() == "0.0165 True\n"
