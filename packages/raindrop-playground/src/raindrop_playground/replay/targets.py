"""Where a replay can go, and which key may go there."""

import functools
import os
import re
import shlex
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
from raindrop_playground.replay import clouds

VERTEX_API_KEY = "GOOGLE_VERTEX_API_KEY"  # an API key belongs to one project, so it needs none in the path

_MODES = ("auto", "required", "none", "tool")
# The clouds' credentials need a library: its module, and the package that has it.
_PACKAGES = {"bedrock": ("botocore", "boto3"), "vertex": ("google.auth", "google-auth[requests]")}
_GCLOUD = Path("~/.config/gcloud")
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
    url: str | None  # None leaves it to botocore
    own: bool  # the provider's default or environment-configured address, where its credentials may go
    key_env: str | None
    key: str | None = field(repr=False)
    parent: str = ""  # on Vertex AI, "/projects/P/locations/L"

    @property
    def public(self) -> bool:
        """Whether this is the provider's own service, and not an address that the user gave."""
        return self.url == _public_url(self.provider)

    @functools.cached_property
    def aws(self) -> clouds.Aws:
        return clouds.Aws(self.url, signed=self.own and not self.key)

    @functools.cached_property
    def google(self) -> clouds.Google:
        return clouds.Google()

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
            "needs_base_url": not (_own_urls(provider) or provider.client in ("bedrock", "vertex")),
            "installed": is_installed(provider),
            "install": install_command(provider),
        }
        for provider in apis().values()
    ]


def is_installed(provider: Api) -> bool:
    try:
        return provider.client not in _PACKAGES or find_spec(_PACKAGES[provider.client][0]) is not None
    except ModuleNotFoundError:
        return False


def install_command(provider: Api) -> str | None:
    return f"pip install {shlex.quote(_PACKAGES[provider.client][1])}" if provider.client in _PACKAGES else None


def resolve(provider: Api, base_url: str | None, key_env: str | None) -> Target:
    """The address and key of a replay. They come from the user and the environment, never from a recorded span."""
    own_urls = _own_urls(provider)
    url = base_url.strip().rstrip("/") if base_url else next(iter(own_urls), None)
    own = not base_url or url in own_urls
    if url is None and provider.client == "vertex":
        raise ReplayError(f"{provider.label} needs a region. Set {provider.location_envs[0]} in the environment.")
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
    if provider.client != "vertex":
        return Target(provider, url, own, name, key)
    # Anthropic's SDK takes this address to end in the version, and Google's does not.
    url = url and url.removesuffix("/v1")
    return Target(provider, url, own, name, key, "" if key and name == VERTEX_API_KEY else _vertex_parent(provider))


def _vertex_parent(provider: Api) -> str:
    settings = []
    for what, variables in (("project", provider.project_envs), ("region", provider.location_envs)):
        if not re.fullmatch(r"[\w.:-]+", value := _first_set(variables) or "", re.ASCII):
            raise ReplayError(f"{provider.label} needs a {what}. Set {variables[0]} in the environment.")
        settings.append(value)
    return "/projects/{}/locations/{}".format(*settings)


def _public_url(provider: Api) -> str | None:
    """Vertex AI's depends on the region. That is never guessed, since it decides where the prompt may travel."""
    if provider.client != "vertex":
        return provider.url
    location = _first_set(provider.location_envs) or ("global" if _key_variable(provider) == VERTEX_API_KEY else "")
    if location == "global":
        return "https://aiplatform.googleapis.com"
    if location in ("us", "eu"):
        return f"https://aiplatform.{location}.rep.googleapis.com"
    return f"https://{location}-aiplatform.googleapis.com" if re.fullmatch(r"[a-z0-9-]+", location) else None


def _own_urls(provider: Api) -> list[str]:
    """The address in the environment, if there is one, and then the public one."""
    configured = _first_set(provider.url_envs)
    if configured and provider.client == "ollama" and "://" not in configured:  # OLLAMA_HOST is usually host[:port]
        configured = f"http://{configured}" if ":" in configured else f"http://{configured}:11434"
    return [url.rstrip("/") for url in (configured, _public_url(provider)) if url]


def _key_variable(provider: Api) -> str | None:
    """The first of its variables that is set, or else the one to ask the user for."""
    return next(filter(_variable, provider.key_envs), next(iter(provider.key_envs), None))


def _has_credentials(provider: Api) -> bool:
    if provider.client == "bedrock" and (_variable("AWS_ACCESS_KEY_ID") or (Path.home() / ".aws").is_dir()):
        return True
    if provider.client == "vertex" and (_variable("GOOGLE_APPLICATION_CREDENTIALS") or _GCLOUD.expanduser().is_dir()):
        return True
    return any(map(_variable, provider.key_envs))


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _first_set(names: tuple[str, ...]) -> str | None:
    return next(filter(None, map(_variable, names)), None)


def _variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None
