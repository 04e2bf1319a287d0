"""Which requests a local server may answer.

Any web page can aim a request at loopback, and by rebinding its own host name can read the answer too. Such a request
names the page's site in `Origin` or in `Host`.
"""

import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host.lower() == "localhost"


def refusal(host: str | None, origin: str | None, names: Collection[str] = ()) -> str | None:
    """Why a request with these headers is refused, or None. `names` are host names to accept besides `localhost`.

    An IP address is always accepted as the host, since only a name can be rebound.
    """
    try:
        name = urlsplit(f"//{host or ''}").hostname or ""
    except ValueError:
        name = ""
    if not (name == "localhost" or _address(name) or name in map(str.lower, names)):
        return f"this server does not answer to the host {host!r}"
    if origin is not None and origin.lower() not in (f"http://{host}".lower(), f"https://{host}".lower()):
        return f"this server does not answer pages from {origin!r}"
    return None


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
