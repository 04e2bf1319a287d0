"""The services that the proxy stands in for, and the variables that lead a program to it."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from yarl import URL

from raindrop import plugins
from raindrop.providers import APIS


class Service(NamedTuple):
    variable: str
    default: str
    rivals: tuple[str, ...] = ()  # other variables that some clients read, but only while `variable` is unset


_ASSIGNED = re.compile(r"""^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*[=:][ \t]*["']?[^\s"'#]""", re.MULTILINE)


def services() -> dict[str, Service]:
    """The services that the proxy stands in for unless it is told otherwise, by name."""
    plugins.manager()  # plugins may add providers, and the formats that they speak
    return {
        api.name: Service(api.url_envs[0], api.url, api.fallback_url_envs)
        for api in APIS.values()
        if api.proxied and api.url and api.url_envs
    }


class BadUpstream(ValueError):
    """Its message never quotes the URL, which may hold a key."""


@dataclass(frozen=True)
class Upstream:
    variable: str
    url: URL

    @cached_property
    def name(self) -> str:
        names = {service.variable: name for name, service in services().items()}
        return names.get(self.variable) or self.variable.removesuffix("_BASE_URL").lower()

    @cached_property
    def origin(self) -> str:
        """Without the user and password, so fit to show."""
        return str(self.url.origin())

    @cached_property
    def prefix(self) -> str:
        """Its path on the proxy. It ends in the same version as the URL, since some clients add one if it does not."""
        version = re.search(r"/v\d\w*$", self.url.raw_path.rstrip("/"))
        return f"/{self.name}{version[0] if version else ''}"

    def target(self, path: str, query: str) -> URL | None:
        """Where a request to the proxy goes; None if its path is not under the prefix, or could climb out of it."""
        if not f"{path}/".startswith(f"{self.prefix}/") or ".." in re.split(r"[/\\;]", unquote(path)):
            return None
        rest, url = path.removeprefix(self.prefix), self.url
        base = url.raw_path.rstrip("/")
        # The Vercel AI SDK takes Anthropic's variable to end in /v1, and adds that only when it sees this host.
        if url.host == "api.anthropic.com" and not base and rest.startswith(("/messages", "/files", "/skills")):
            base = "/v1"
        return URL.build(
            scheme=url.scheme,
            authority=url.raw_authority.rpartition("@")[2],
            path=base + rest or "/",
            query_string="&".join(filter(None, (url.raw_query_string, query))),
            encoded=True,
        )


def configured(environ: Mapping[str, str], options: Iterable[str] = (), later: Collection[str] = ()) -> list[Upstream]:
    """The upstreams that an environment and some `NAME=URL` options name. The program may set `later` itself."""
    addresses: dict[str, str] = {}
    for variable, default, rivals in services().values():
        held = {name: value for name in (variable, *rivals) if (value := environ.get(name, "").strip())}
        addresses |= held
        # The default would outrank any of these, and calls meant for a private server would go to the provider.
        if not held and not any(name in later for name in (variable, *rivals)):
            addresses[variable] = default
    for option in options:
        name, _, address = option.partition("=")
        if not address or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name):
            raise BadUpstream("--upstream takes NAME=URL, such as groq=https://api.groq.com/openai/v1")
        addresses[_variable(name)] = address.strip()
    upstreams = [Upstream(variable, _url(variable, address)) for variable, address in addresses.items()]
    names = [upstream.name for upstream in upstreams]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise BadUpstream(f"two upstreams would share the path /{twice}: give one another name")
    return upstreams


def in_dotenv_files(directory: Path) -> dict[str, Path]:
    """The variables that a program started in `directory` may load for itself, and from which file."""
    found: dict[str, Path] = {}
    for folder in reversed((directory, *directory.parents)):
        for file in sorted(folder.glob(".env*")):
            if file.suffix not in (".example", ".sample", ".template"):
                with suppress(OSError):
                    text = file.read_text("utf-8-sig", "replace") if file.is_file() else ""
                    found |= dict.fromkeys(_ASSIGNED.findall(text), file)
    return found


def variables(upstreams: Iterable[Upstream], port: int, environ: Mapping[str, str]) -> dict[str, str]:
    """What a program's environment needs, to call the proxy."""
    found = {upstream.variable: f"http://127.0.0.1:{port}{upstream.prefix}" for upstream in upstreams}
    if any(value and name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name, value in environ.items()):
        # Or the program would hand its calls, in the clear, to a network's proxy that cannot reach this one.
        for name in ("NO_PROXY", "no_proxy"):
            exempt = environ.get(name) or environ.get(name.swapcase(), "")
            found[name] = exempt if exempt == "*" else f"{exempt},127.0.0.1".lstrip(",")
    return found


def _variable(name: str) -> str:
    if service := services().get(name.lower()):
        return service.variable
    return name if name.isupper() and "_" in name else f"{name.upper().replace('-', '_')}_BASE_URL"


def _url(variable: str, address: str) -> URL:
    bare = variable == "OLLAMA_HOST" and "://" not in address  # Ollama also takes `host`, `host:port` and `:port`
    try:
        url = URL(f"http://{'127.0.0.1' * address.startswith(':')}{address}" if bare else address)
        if url.scheme in ("http", "https") and url.host and url.port and not re.search(r"\s", address):
            return url.with_port(11434) if bare and url.explicit_port is None else url
    except ValueError:
        pass
    raise BadUpstream(f"the upstream for {variable} must be an http:// or https:// URL")
