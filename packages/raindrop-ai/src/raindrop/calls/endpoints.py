"""Where a request goes."""

import functools
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from raindrop.providers import provider_for
from raindrop.records import attributes as names
from raindrop.tools.jsonio import Json

_DEFAULT_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443}


def describe(url: str, headers: Mapping[str, Any] | None, provider: str) -> Json:
    """The attributes of a request's address and headers. `provider` stands unless the host is known by name."""
    attributes = dict(_address(url.partition("?")[0], provider))
    for name in names.RECORDED_HEADERS:
        if headers and isinstance(value := headers.get(name), str):
            attributes[names.REQUEST_HEADER + name] = (value,)
    return attributes


@functools.lru_cache(maxsize=256)
def _address(url: str, provider: str) -> Json:
    address = urlsplit(url)
    attributes: Json = {names.URL_PATH: address.path}
    if host := address.hostname:
        attributes[names.SERVER_ADDRESS] = host
        attributes[names.PROVIDER] = provider_for(host, address.port, provider)
        if port := address.port or _DEFAULT_PORTS.get(address.scheme):
            attributes[names.SERVER_PORT] = port
    return attributes
