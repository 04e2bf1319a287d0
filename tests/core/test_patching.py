import asyncio
import copy
import pickle

import pytest

import raindrop
from raindrop import plugins


@raindrop.task()
def double(number):
    return 2 * number


class Shop:
    rate = 1

    @raindrop.tool()
    def price(self, number):
        return self.rate * number

    @raindrop.tool()
    @classmethod
    def list_price(cls, number):
        return cls.rate * number


@pytest.mark.parametrize("again", [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_what_we_patch_can_still_be_copied_and_pickled(again, raindrop_calls):
    shop = Shop()
    shop.rate = 3
    results = [again(double)(2), again(shop.price)(2), again(Shop.price)(shop, 2), again(Shop.list_price)(2)]
    assert (results, len(raindrop_calls.spans)) == ([4, 6, 6, 2], 4)


def test_a_deep_copy_of_a_patched_method_is_bound_to_the_copy():
    shop = Shop()
    twin, price = copy.deepcopy([shop, shop.price])
    twin.rate = 5
    assert (price(1), shop.price(1)) == (5, 1)


@pytest.mark.parametrize(
    ("module", "name"),
    [("anthropic._base_client", "start_api_call_span"), ("langgraph._internal._runnable", "_set_config_context")],
)
def test_every_renamed_seam_is_noticed(monkeypatch, module, name):
    monkeypatch.delattr(pytest.importorskip(module), name)
    integration = next(each for each in plugins.integrations() if any(seam.module == module for seam in each.seams))
    assert plugins.check(integration).problems == [f"{module}.{name} is missing"]


@pytest.mark.parametrize("dropped", [False, True])
def test_an_async_generator_that_the_loop_closes_ends_once_and_quietly(raindrop_calls, caplog, dropped):
    kept, cleaned = [], []

    @raindrop.task()
    async def stream():
        try:
            yield
        finally:
            await asyncio.sleep(0)
            cleaned.append(True)

    async def main():
        for _ in range(20):  # the loop closes them in no fixed order
            kept.append(stream())
            await anext(kept[-1])
        if dropped:
            kept.clear()
            await asyncio.sleep(0.05)

    asyncio.run(main())
    assert (len(cleaned), len(raindrop_calls.spans), caplog.records) == (20, 20, [])
