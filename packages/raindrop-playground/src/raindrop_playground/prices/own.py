"""The file in which users give their own prices."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from raindrop_playground.prices.rates import Rates, Sheet
from raindrop_playground.store import StoreError

MAX_BYTES = 4 * 2**20
REQUIRED = ("input_mtok", "output_mtok")
KEYS = (*REQUIRED, "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok")

_HIGHEST_PRICE = 1e6
_EXAMPLE = '{"my-model": {"input_mtok": 0.5, "output_mtok": 1.5}}'


def read_prices(path: Path) -> dict[str, Sheet]:
    """By the model's name, in lower case."""
    try:
        with path.open("rb") as file:
            return _sheets(file.read(MAX_BYTES + 1))
    except json.JSONDecodeError as error:
        cause = f"invalid JSON at line {error.lineno}, column {error.colno}: {error.msg}"
        found = error.doc[error.pos : error.pos + 20].partition("\n")[0]
        cause += f" (found {found!r})" if found.strip() else " (found the end of the file)"
    except UnicodeDecodeError:
        cause = "it is not valid text; save it as UTF-8"
    except RecursionError:
        cause = f"it is nested too deeply; write {_EXAMPLE}"
    except OSError as error:
        cause = error.strerror or str(error)
    except ValueError as error:
        cause = str(error)
    raise StoreError(f"cannot use the prices in {path}: {cause}")


def _sheets(data: bytes) -> dict[str, Sheet]:
    if len(data) > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES // 2**20} MiB")
    models = json.loads(data, object_pairs_hook=_without_repeats)
    if not isinstance(models, dict):
        raise ValueError(f"it must be an object with a key for each model, such as {_EXAMPLE}")
    return {model: Sheet.flat(Rates.from_prices(_checked(model, prices))) for model, prices in models.items()}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    pairs = [(key.strip().lower(), value) for key, value in pairs]
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"{key!r} is given {count} times")
    return dict(pairs)


def _checked(model: str, prices: Any) -> dict[str, float]:
    if not isinstance(prices, dict):
        raise ValueError(f"{model!r} must have an object of prices, as in {_EXAMPLE}")
    for key, price in prices.items():
        if key not in KEYS:
            raise ValueError(f"{model!r} has the key {key!r}; the keys are {', '.join(KEYS)}")
        if price is not None and not (type(price) in (int, float) and 0 <= price <= _HIGHEST_PRICE):
            shown = json.dumps(price, ensure_ascii=False)[:40]
            raise ValueError(f"{key} of {model!r} is {shown}; give the dollars for a million tokens, such as 1.25")
    if missing := [key for key in REQUIRED if prices.get(key) is None]:
        raise ValueError(f"{model!r} lacks {' and '.join(missing)}")
    return {key: price for key, price in prices.items() if price is not None}
