import asyncio
import copy
import inspect
import pickle

import pytest

import raindrop
from raindrop import plugins
from raindrop.patching import patch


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


class Client:
    def send(self, text, *, twice=False):
        """Send it."""
        return text

    async def _asend(self, text):
        return text

    def stream(self, text):
        yield text

    @classmethod
    def create(cls, text):
        return text


@pytest.mark.parametrize("name", ["send", "_asend", "stream", "create"])
def test_a_patched_method_looks_as_it_did(name, monkeypatch):
    def looks(method):
        kinds = (inspect.ismethod, inspect.iscoroutinefunction, inspect.isgeneratorfunction)
        return method.__name__, method.__doc__, inspect.signature(method), [kind(method) for kind in kinds]

    def note(wrapped, instance, args, kwargs):
        return instance, args

    monkeypatch.setattr(Client, name, vars(Client)[name])
    before = looks(getattr(client := Client(), name))
    patch(Client, name, note)
    once = vars(Client)[name]
    patch(Client, name, note)
    assert (looks(getattr(client, name)), vars(Client)[name] is once) == (before, True)
    assert getattr(client, name)("hi") == (Client if name == "create" else client, ("hi",))
    assert pickle.loads(pickle.dumps(getattr(client, name)))("hi")[1] == ("hi",)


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
            while len(cleaned) < 20:
                await asyncio.sleep(0.01)

    asyncio.run(main())
    assert (len(cleaned), len(raindrop_calls.spans), caplog.records) == (20, 20, [])
