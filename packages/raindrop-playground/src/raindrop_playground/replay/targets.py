"""Where a replay can go, and which key may go there."""

import os
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from raindrop.tools.jsonio import Json
from raindrop_playground.replay.writers import WRITERS

_MODES = ("auto", "required", "none", "tool")
_PACKAGES = {"bedrock": "boto3", "gemini": "google-genai"}
_MODULES = {"bedrock": "botocore", "gemini": "google.genai"}


class ReplayError(ValueError):
    """A call cannot be replayed as asked. The message says why."""


@dataclass(frozen=True)
class Provider:
    name: str
    label: str
    format: str
    dialect: str
    extra: str  # of raindrop-playground, which installs the SDK
    default_url: str | None
    url_envs: tuple[str, ...] = ()
    key_envs: tuple[str, ...] = ()
    choice_modes: tuple[str, ...] = _MODES
    needs_key: bool = True

    @property
    def company(self) -> str:
        """Who holds the signatures, files and history that a call refers to."""
        return self.name.removesuffix("-responses")

    @property
    def configured_url(self) -> str | None:
        url = next(filter(None, map(_variable, self.url_envs)), None)
        if url and self.name == "ollama" and "://" not in url:  # OLLAMA_HOST is usually host[:port]
            return f"http://{url}" if ":" in url else f"http://{url}:11434"
        return url

    @property
    def key_env(self) -> str | None:
        return next(filter(_variable, self.key_envs), next(iter(self.key_envs), None))

    @property
    def key_set(self) -> bool:
        if self.name == "bedrock" and (_variable("AWS_ACCESS_KEY_ID") or (Path.home() / ".aws").is_dir()):
            return True
        return any(map(_variable, self.key_envs))

    @property
    def installed(self) -> bool:
        try:
            return find_spec(_MODULES.get(self.extra, self.extra)) is not None
        except ModuleNotFoundError:
            return False

    @property
    def install(self) -> str:
        return f"pip install {_PACKAGES.get(self.extra, self.extra)}"


_OPENAI = ("openai", "https://api.openai.com/v1", ("OPENAI_BASE_URL",), ("OPENAI_API_KEY",))
_AZURE = ("openai", None, ("AZURE_OPENAI_ENDPOINT",), ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"))


def _like_openai(name: str, label: str, url: str, modes: tuple[str, ...] = _MODES) -> Provider:
    prefix = name.upper()
    return Provider(
        name, label, "openai-chat", name, "openai", url, (f"{prefix}_BASE_URL",), (f"{prefix}_API_KEY",), modes
    )


PROVIDERS = {
    provider.name: provider
    for provider in (
        Provider("openai", "OpenAI (Chat Completions)", "openai-chat", "openai", *_OPENAI),
        Provider("openai-responses", "OpenAI (Responses)", "openai-responses", "openai-responses", *_OPENAI),
        Provider("azure", "Azure OpenAI (Chat Completions)", "openai-chat", "azure", *_AZURE),
        Provider("azure-responses", "Azure OpenAI (Responses)", "openai-responses", "openai-responses", *_AZURE),
        Provider(
            *("anthropic", "Anthropic", "anthropic", "anthropic", "anthropic", "https://api.anthropic.com"),
            url_envs=("ANTHROPIC_BASE_URL",),
            key_envs=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        ),
        Provider(  # boto3 finds the region's address, and credentials of every other kind
            *("bedrock", "Amazon Bedrock", "bedrock-converse", "bedrock", "bedrock", None),
            url_envs=("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL"),
            key_envs=("AWS_BEARER_TOKEN_BEDROCK",),
            choice_modes=("auto", "required", "tool"),
            needs_key=False,
        ),
        Provider(
            *("gemini", "Google Gemini", "gemini", "gemini", "gemini", "https://generativelanguage.googleapis.com"),
            url_envs=("GOOGLE_GEMINI_BASE_URL",),
            key_envs=("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        ),
        _like_openai("perplexity", "Perplexity", "https://api.perplexity.ai", ("auto", "required", "none")),
        _like_openai("deepseek", "DeepSeek", "https://api.deepseek.com"),
        _like_openai("xai", "xAI", "https://api.x.ai/v1"),
        Provider(
            *("ollama", "Ollama", "ollama", "ollama", "ollama", "http://127.0.0.1:11434"),
            url_envs=("OLLAMA_HOST",),
            key_envs=("OLLAMA_API_KEY",),
            choice_modes=("auto",),
            needs_key=False,
        ),
        Provider("compatible", "OpenAI-compatible server", "openai-chat", "openai", "openai", None, needs_key=False),
    )
}
_OTHER_SECRETS = {
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "OPENAI_ADMIN_KEY",
    "RAINDROP_WRITE_KEY",
    "RAINDROP_UI_TOKEN",
}
_RESERVED = _OTHER_SECRETS | {name for provider in PROVIDERS.values() for name in provider.key_envs}


@dataclass(frozen=True)
class Target:
    provider: Provider
    url: str | None  # None leaves it to boto3
    own: bool  # the provider's default or environment-configured address, where its credentials may go
    key_env: str | None
    key: str | None = field(repr=False)

    @property
    def shown_url(self) -> str:
        """The address less any credentials in it."""
        parts = urlsplit(self.url or "")
        return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl().rstrip("/")


def providers() -> list[Json]:
    """What the page may know of each provider: never a key."""
    return [
        {
            "name": provider.name,
            "label": provider.label,
            "format": provider.format,
            "dialect": provider.dialect,
            "choice_modes": list(provider.choice_modes),
            "parameters": list(WRITERS[provider.format].parameters),
            "key_env": provider.key_env,
            "key_set": provider.key_set,
            "needs_base_url": not (provider.default_url or provider.configured_url or provider.name == "bedrock"),
            "installed": provider.installed,
            "install": provider.install,
        }
        for provider in PROVIDERS.values()
    ]


def get_provider(name: str) -> Provider:
    if name not in PROVIDERS:
        raise ReplayError(f"There is no provider {name!r}. Choose one of {', '.join(PROVIDERS)}.")
    return PROVIDERS[name]


def resolve(provider: Provider, base_url: str | None, key_env: str | None) -> Target:
    """The address and key of a replay. They come from the user and the environment, never from a recorded span."""
    own_urls = [url.rstrip("/") for url in (provider.configured_url, provider.default_url) if url]
    url = base_url.strip().rstrip("/") if base_url else next(iter(own_urls), None)
    own = not base_url or url in own_urls
    if url is None and provider.name != "bedrock":
        setting = f", or set {provider.url_envs[0]}" if provider.url_envs else ""
        raise ReplayError(f"{provider.label} has no default address. Give a base URL{setting}.")
    if url is not None and not _is_web_address(url):
        raise ReplayError("The base URL must be an http:// or https:// address with a host.")
    if key_env and key_env.upper() in _RESERVED and not (own and key_env in provider.key_envs):
        raise ReplayError(f"{key_env} goes only to its own service. Put this address's key in another variable.")
    if key_env and not (key_env.isidentifier() and _variable(key_env)):
        # The text is not repeated: people paste the key itself here.
        raise ReplayError("The key variable is not set. Give the name of an environment variable that holds the key.")
    name = key_env or (provider.key_env if own else None)
    key = _variable(name) if name else None
    if key is None and own and provider.needs_key:
        raise ReplayError(f"{provider.label} needs a key. Set {name} in the environment.")
    if key and not (key.isascii() and key.isprintable()):
        raise ReplayError(f"{name} holds characters that a key cannot have.")
    return Target(provider, url, own, name, key)


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None
