"""Published price sheets, kept in the user's cache folder. Loading genai-prices takes longer than any query does."""

import functools
import hashlib
import importlib.util
import os
import pkgutil
from contextlib import suppress
from pathlib import Path

import msgspec

from raindrop.tools.jsonio import encode
from raindrop_playground.prices.rates import Sheet


@functools.lru_cache(maxsize=1024)
def published_sheet(provider: str | None, model: str, terms: tuple[tuple[str, str], ...]) -> Sheet | None:
    name = hashlib.sha256(encode([_edition(), provider, model, terms])).hexdigest()[:32]
    folder = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    path = Path(folder, "raindrop", "prices", f"{name}.json")
    sheet: Sheet | None
    try:
        sheet = msgspec.json.decode(path.read_bytes(), type=Sheet | None)
    except (OSError, msgspec.DecodeError):  # A file that another process is still writing is no JSON yet.
        sheet = pkgutil.resolve_name(f"{__package__}.published:look_up")(provider, model, dict(terms))
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(msgspec.json.encode(sheet))
    return sheet


@functools.cache
def _edition() -> list[tuple[str, int, int]]:
    """Differs once genai-prices, or the code that reads it, is upgraded."""
    library = importlib.util.find_spec("genai_prices")
    folders = [Path(__file__).parent, *map(Path, (library and library.submodule_search_locations) or ())]
    files = [(str(path), path.stat()) for folder in folders for path in sorted(folder.glob("*.py"))]
    return [(name, status.st_size, status.st_mtime_ns) for name, status in files]
