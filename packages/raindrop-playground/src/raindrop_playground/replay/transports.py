"""Sending a finished body, with the credentials that its provider wants.

No provider's SDK takes part, since their methods would rewrite the body. A request is one attempt, and follows no
redirect, which could take a key elsewhere.
"""

__lazy_modules__ = ["httpx"]

import functools
import os
import ssl
from collections.abc import Generator
from dataclasses import dataclass
from urllib.parse import urlencode

import httpx

from raindrop import __version__
from raindrop.providers import owner
from raindrop_playground.replay.connection import Connection
from raindrop_playground.replay.targets import VERTEX_API_KEY, Target

_TIMEOUT = 600
_AZURE_VERSION = "2025-04-01-preview"
_HEADERS = {"content-type": "application/json", "user-agent": f"raindrop-replay/{__version__}"}
_OPENAI_ACCOUNT = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}


@dataclass(frozen=True)
class Post:
    target: Target
    path: str
    content: bytes
    headers: dict[str, str]


class HTTPError(Exception):
    """The provider answered with a status that is not a success."""


def transmit(post: Post, connection: Connection) -> Generator[bytes]:
    """Yields once when the request is ready to leave, and then the answer as it arrives."""
    target = post.target
    aws = target.aws if target.provider.client == "bedrock" else None
    url = f"{aws.url if aws else target.url}{post.path}{_query(post)}"
    headers = _HEADERS | post.headers | _credentials(post, url)
    for name, value in _configured_headers(target).items():
        headers[name] = f"{headers[name]},{value}" if name == "anthropic-beta" and name in headers else value
    with httpx.Client(timeout=_TIMEOUT, verify=_tls(aws and aws.ca_bundle), event_hooks=connection.hooks) as client:
        yield b""
        with client.stream("POST", url, content=post.content, headers=headers) as response:
            if not response.is_success:
                raise HTTPError(f"{response.status_code} {response.read().decode(errors='replace')}")
            yield from response.iter_bytes()


def _query(post: Post) -> str:
    if _is_azure(post):
        return "?" + urlencode({"api-version": os.environ.get("OPENAI_API_VERSION") or _AZURE_VERSION})
    return "?alt=sse" if post.path.endswith(":streamGenerateContent") else ""


def _is_azure(post: Post) -> bool:
    """Azure's newer address, which ends in /v1, behaves as OpenAI's does."""
    return post.path.startswith("/openai/")


def _credentials(post: Post, url: str) -> dict[str, str]:
    target, client = post.target, post.target.provider.client
    if not target.key:
        if client == "bedrock":
            return target.aws.sign(url, post.content, {"content-type": _HEADERS["content-type"]})
        return target.google.headers(url) if client == "vertex" and target.own else {}
    if client == "anthropic" and target.key_env != "ANTHROPIC_AUTH_TOKEN":
        return {"x-api-key": target.key}
    if client == "gemini" or target.key_env == VERTEX_API_KEY:
        return {"x-goog-api-key": target.key}
    if _is_azure(post) and target.key_env != "AZURE_OPENAI_AD_TOKEN":
        return {"api-key": target.key}
    return {"authorization": f"Bearer {target.key}"}


def _configured_headers(target: Target) -> dict[str, str]:
    """What OpenAI's and Anthropic's SDKs add from the environment. It may hold a gateway's key."""
    maker = owner(target.provider).name
    if not target.own or maker not in ("openai", "anthropic"):
        return {}
    account = _OPENAI_ACCOUNT if maker == "openai" else {}
    headers = {name: value for name, variable in account.items() if (value := os.environ.get(variable))}
    lines = (line.partition(":") for line in os.environ.get(f"{maker.upper()}_CUSTOM_HEADERS", "").splitlines())
    return headers | {name.strip().lower(): value.strip() for name, colon, value in lines if colon}


@functools.cache
def _tls(ca_bundle: str | None) -> ssl.SSLContext:
    """Reading the certificates takes far longer than the rest of a client. It honours SSL_CERT_FILE, as SDKs do."""
    return ssl.create_default_context(cafile=ca_bundle) if ca_bundle else httpx.create_ssl_context()
