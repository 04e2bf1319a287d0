"""Price sheets from the data that comes with genai-prices. This is the only module that imports it."""

from datetime import UTC, date, datetime, timedelta

from genai_prices.data import providers
from genai_prices.data_snapshot import DataSnapshot
from genai_prices.types import ModelInfo, ModelPrice, StartDateConstraint, TieredPrices, TimeOfDateConstraint

from raindrop.providers import named
from raindrop_playground.prices.rates import Period, Rates, Sheet, Tier
from raindrop_playground.store.engine import DAY_NS

_EPOCH = date(1970, 1, 1)
# A program may have had the library fetch newer prices. Ours stay those that are installed.
_INSTALLED = DataSnapshot(providers, from_auto_update=False)
_PROVIDER_IDS = {
    "azure.ai.openai": "azure",
    "azure.ai.inference": "azure",
    "moonshot_ai": "moonshotai",
    "x_ai": "x-ai",
    "z_ai": "zai",
}


def look_up(provider: str | None, model: str, terms: dict[str, str]) -> Sheet | None:
    """`terms` are such as `{"service_tier": "flex"}`."""
    try:
        seller, info = _INSTALLED.find_provider_model(model, None, _provider_id(provider), None)
    except LookupError:
        return None
    if terms.get("service_tier") == "batch":
        terms = {"processing": "batch"}
    if not any(info is each for each in seller.models):  # A reseller has the maker's prices, but not its tiers.
        terms = {}
    return _sheet(info, terms)


def _provider_id(provider: str | None) -> str | None:
    """None lets the model's name decide, for a span that names no provider, or only a framework in its place."""
    if provider and (known := named(provider)):
        return _PROVIDER_IDS.get(known.name, known.name)
    try:
        return provider and _INSTALLED.find_provider(None, provider, None).id
    except LookupError:
        return None


def _sheet(info: ModelInfo, terms: dict[str, str]) -> Sheet:
    dated = info.prices if isinstance(info.prices, list) else []
    constraints = [each.constraint for each in dated] + [each.constraint for each in info.price_variants or ()]
    days = {_EPOCH} | {each.start_date for each in constraints if isinstance(each, StartDateConstraint)}
    half_hours = range(48 if any(isinstance(each, TimeOfDateConstraint) for each in constraints) else 1)
    periods = []
    for day in sorted(days):
        times = (datetime(day.year, day.month, day.day, tzinfo=UTC) + timedelta(minutes=30 * n) for n in half_hours)
        periods.append(Period((day - _EPOCH).days * DAY_NS, [_tiers(info.get_prices(time, terms)) for time in times]))
    return Sheet(periods)


def _tiers(prices: ModelPrice) -> list[Tier]:
    steps = {
        key: {0: price.base, **{tier.start: tier.price for tier in price.tiers}}
        if isinstance(price, TieredPrices)
        else {0: price}
        for key, price in vars(prices).items()
        if price is not None
    }
    tiers = []
    for above in sorted({0}.union(*steps.values())):
        applying = {key: float(each[max(start for start in each if start <= above)]) for key, each in steps.items()}
        tiers.append(Tier(above, Rates.from_prices(applying)))
    return tiers
