"""Where a replay can go, and which key may go there."""

import os
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from raindrop import plugins
from raindrop.formats import FORMAT_NAMES, get_writer
from raindrop.formats.writers.base import Writer
from raindrop.providers import APIS, Api
from raindrop.tools import TARGETS
from raindrop.tools.jsonio import Json

_MODES = ("auto", "required", "none", "tool")
# For each client, the module that it imports and the package that has it.
_PACKAGES = {
    "openai": ("openai", "openai"),
    "anthropic": ("anthropic", "anthropic"),
    "bedrock": ("botocore", "boto3"),
    "gemini": ("google.genai", "google-genai"),
    "ollama": ("ollama", "ollama"),
    "http": ("httpx", "httpx"),
}
_OTHER_SECRETS = {
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "OPENAI_ADMIN_KEY",
    "RAINDROP_WRITE_KEY",
    "RAINDROP_UI_TOKEN",
}


class ReplayError(ValueError):
    """A call cannot be replayed as asked. The message says why."""


@dataclass(frozen=True)
class Target:
    provider: Api
    url: str | None  # None leaves it to boto3
    own: bool  # the provider's default or environment-configured address, where its credentials may go
    key_env: str | None
    key: str | None = field(repr=False)

    @property
    def shown_url(self) -> str:
        """The address less any credentials in it."""
        parts = urlsplit(self.url or "")
        return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl().rstrip("/")


def apis() -> dict[str, Api]:
    """Every API that a replay can go to, by name."""
    plugins.manager()  # plugins may add some
    return APIS


def get_provider(name: str) -> Api:
    if name not in apis():
        raise ReplayError(f"There is no provider {name!r}. Choose one of {', '.join(apis())}.")
    return APIS[name]


def writer_for(provider: Api) -> type[Writer]:
    if writer := provider.format in FORMAT_NAMES and get_writer(provider.format):
        return writer
    raise ReplayError(f"{provider.label} takes the format {provider.format}, and no plugin writes it.")


def providers() -> list[Json]:
    """What the page may know of each provider. It never gets a key."""
    return [
        {
            "name": provider.name,
            "label": provider.label,
            "format": provider.format,
            "dialect": provider.dialect,
            "choice_modes": [mode for mode in _MODES if mode in TARGETS[provider.dialect].modes],
            "parameters": list(writer_for(provider).parameters),
            "key_env": _key_variable(provider),
            "key_set": _has_credentials(provider),
            "needs_base_url": not (_own_urls(provider) or provider.client == "bedrock"),
            "installed": is_installed(provider),
            "install": install_command(provider),
        }
        for provider in apis().values()
    ]


def is_installed(provider: Api) -> bool:
    try:
        return find_spec(_PACKAGES[provider.client][0]) is not None
    except ModuleNotFoundError:
        return False


def install_command(provider: Api) -> str:
    return f"pip install {_PACKAGES[provider.client][1]}"


def resolve(provider: Api, base_url: str | None, key_env: str | None) -> Target:
    """The address and key of a replay. They come from the user and the environment, never from a recorded span."""
    own_urls = _own_urls(provider)
    url = base_url.strip().rstrip("/") if base_url else next(iter(own_urls), None)
    own = not base_url or url in own_urls
    if url is None and provider.client != "bedrock":
        setting = f", or set {provider.url_envs[0]}" if provider.url_envs else ""
        raise ReplayError(f"{provider.label} has no default address. Give a base URL{setting}.")
    if url is not None and not _is_web_address(url):
        raise ReplayError("The base URL must be an http:// or https:// address with a host.")
    reserved = _OTHER_SECRETS | {name for api in apis().values() for name in api.key_envs}
    if key_env and key_env.upper() in reserved and not (own and key_env in provider.key_envs):
        raise ReplayError(f"{key_env} goes only to its own service. Put this address's key in another variable.")
    if key_env and not (key_env.isidentifier() and _variable(key_env)):
        # The text is not repeated, because people paste the key itself here.
        raise ReplayError("The key variable is not set. Give the name of an environment variable that holds the key.")
    name = key_env or (_key_variable(provider) if own else None)
    key = _variable(name) if name else None
    if key is None and own and provider.needs_key:
        raise ReplayError(f"{provider.label} needs a key. Set {name} in the environment.")
    if key and not (key.isascii() and key.isprintable()):
        raise ReplayError(f"{name} holds characters that a key cannot have.")
    return Target(provider, url, own, name, key)


def _own_urls(provider: Api) -> list[str]:
    """The address in the environment, if there is one, and then the public one."""
    configured = next(filter(None, map(_variable, provider.url_envs)), None)
    if configured and provider.client == "ollama" and "://" not in configured:  # OLLAMA_HOST is usually host[:port]
        configured = f"http://{configured}" if ":" in configured else f"http://{configured}:11434"
    return [url.rstrip("/") for url in (configured, provider.url) if url]


def _key_variable(provider: Api) -> str | None:
    """The first of its variables that is set, or else the one to ask the user for."""
    return next(filter(_variable, provider.key_envs), next(iter(provider.key_envs), None))


def _has_credentials(provider: Api) -> bool:
    if provider.client == "bedrock" and (_variable("AWS_ACCESS_KEY_ID") or (Path.home() / ".aws").is_dir()):
        return True
    return any(map(_variable, provider.key_envs))


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None
