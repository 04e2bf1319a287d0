"""Sending a finished body through each provider's own SDK.

The SDKs' typed methods would rewrite it (Ollama's drops schema keywords), so it goes in one level below them. Each
transport makes one attempt and follows no redirect, which could take a key elsewhere. It yields once when its client
is ready, and then the answer as it arrives, in bytes or in parsed events.
"""

import base64
import functools
import os
import ssl
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any
from urllib.parse import unquote

from raindrop.providers import owner
from raindrop.tools.jsonio import Json, dumps, loads
from raindrop_playground.replay.targets import Target

Chunks = Generator[bytes | Json]

_TIMEOUT = 600
_NO_KEY = "none"  # given none, an SDK would look for a key in the environment
_AZURE_VERSION = "2025-04-01-preview"
# Headers are not recorded, so the betas that a body needs are told from its keys and types.
_ANTHROPIC_BETAS = {
    "thread": "message-threads-2026-08-12",
    "mcp_servers": "mcp-client-2025-04-04",
    "mcp_toolset": "mcp-client-2025-11-20",
    "context_management": "context-management-2025-06-27",
    "compaction": "compact-2026-09-04",
    "tool_addition": "mid-conversation-tool-changes-2026-07-01",
    "tool_removal": "mid-conversation-tool-changes-2026-07-01",
    "tool_definition": "inline-tools-2026-09-15",
    "advisor_20260301": "advisor-tool-2026-03-01",
    "code_execution_20250522": "code-execution-2025-05-22",
    "computer_20241022": "computer-use-2024-10-22",
    "computer_20250124": "computer-use-2025-01-24",
    "computer_20251124": "computer-use-2025-11-24",
}


def _openai(target: Target, path: str, body: Json, stream: bool) -> Chunks:
    import openai

    options: Json = {"api_key": target.key or _NO_KEY, "admin_api_key": "", "max_retries": 0, "timeout": _TIMEOUT}
    client: openai.OpenAI
    if path.startswith("/openai/"):
        if target.key_env == "AZURE_OPENAI_AD_TOKEN":
            options["azure_ad_token"] = options.pop("api_key")
        version = os.environ.get("OPENAI_API_VERSION") or _AZURE_VERSION
        client = openai.AzureOpenAI(base_url=target.url or "", api_version=version, **options)
    else:
        client = openai.OpenAI(base_url=target.url, **options)
    if not (target.own and owner(target.provider).name == "openai"):
        client.organization = client.project = None
        client._custom_headers = {}  # from OPENAI_CUSTOM_HEADERS
    yield from _post(client, path, body, stream, {})


def _anthropic(target: Target, path: str, body: Json, stream: bool) -> Chunks:
    import anthropic

    credential: Json = {"auth_token" if target.key_env == "ANTHROPIC_AUTH_TOKEN" else "api_key": target.key or _NO_KEY}
    client = anthropic.Anthropic(base_url=target.url, max_retries=0, timeout=_TIMEOUT, **credential)
    if not target.own:
        client._custom_headers = {}  # from ANTHROPIC_CUSTOM_HEADERS
    signs = {*body, *_types([body.get("tools"), body.get("messages")])}
    if "mcp_toolset" in signs:
        signs.discard("mcp_servers")
    betas = [client.default_headers.get("anthropic-beta"), *(_ANTHROPIC_BETAS.get(sign) for sign in sorted(signs))]
    header = ",".join(dict.fromkeys(beta for beta in betas if isinstance(beta, str)))
    yield from _post(client, path, body, stream, {"anthropic-beta": header} if header else {})


def _types(value: Any) -> set[str]:
    if isinstance(value, dict):
        return {str(value.get("type"))} | _types(list(value.values()))
    return set().union(*map(_types, value)) if isinstance(value, list) else set()


def _post(client: Any, path: str, body: Json, stream: bool, headers: Json) -> Chunks:
    options = {"headers": {**headers, "X-Stainless-Raw-Response": "stream"}, "follow_redirects": False}
    # The SDKs' encoder refuses a lone surrogate; only recent ones take bytes.
    data = dumps(body).encode()
    payload = {"content": data} if rb"\ud" in data else {"body": body}
    with client:
        yield b""
        response = client.post(path, cast_to=object, options=options, stream=stream, **payload)
        with closing(response):
            yield from response.iter_bytes()


def _bedrock(target: Target, path: str, body: Json, stream: bool) -> Chunks:
    import botocore.config
    import botocore.session

    signed = target.own and not target.key
    config = botocore.config.Config(
        read_timeout=_TIMEOUT,
        retries={"total_max_attempts": 1},
        signature_version=None if signed else botocore.UNSIGNED,
    )
    session = botocore.session.Session()
    session.register_component("data_loader", _service_models())
    region = os.environ.get("AWS_REGION") or session.get_config_variable("region") or (target.url and "us-east-1")
    with closing(session.create_client("bedrock-runtime", region, endpoint_url=target.url, config=config)) as client:
        if target.key:
            bearer = {"Authorization": f"Bearer {target.key}"}
            client.meta.events.register("before-send", lambda request, **_: request.headers.update(bearer))
        yield b""
        model, _, action = path.removeprefix("/model/").rpartition("/")
        if action.startswith("invoke"):
            invoke = client.invoke_model_with_response_stream if stream else client.invoke_model
            with closing(
                invoke(modelId=unquote(model), body=dumps(body), contentType="application/json")["body"]
            ) as answer:
                yield from (loads(event["chunk"]["bytes"]) for event in answer) if stream else [answer.read()]
            return
        shape = client.meta.service_model.operation_model("ConverseStream" if stream else "Converse").input_shape
        arguments = {**_with_bytes(body, shape), "modelId": unquote(model)}
        if stream:
            with closing(client.converse_stream(**arguments)["stream"]) as events:
                yield from (loads(dumps(event)) for event in events)
        else:
            yield dumps(client.converse(**arguments)).encode()


@functools.cache
def _service_models() -> Any:
    """Shared by all runs: reading them takes far longer than the rest of a client."""
    import botocore.loaders

    return botocore.loaders.create_loader()


@functools.cache
def _tls() -> ssl.SSLContext:
    """Shared for the same reason. It honours SSL_CERT_FILE, as the SDKs' own do."""
    import httpx

    return httpx.create_ssl_context()


def _with_bytes(value: Any, shape: Any) -> Any:
    """boto3 takes bytes where the wire has base64."""
    if shape is None:
        return value
    if shape.type_name == "blob" and isinstance(value, str):
        return base64.b64decode(value)
    if shape.type_name == "structure" and isinstance(value, dict):
        return {key: _with_bytes(item, shape.members.get(key)) for key, item in value.items()}
    if shape.type_name == "list" and isinstance(value, list):
        return [_with_bytes(item, shape.member) for item in value]
    return value


def _gemini(target: Target, path: str, body: Json, stream: bool) -> Chunks:
    from google import genai

    _, version, route = path.split("/", 2)
    options = genai.types.HttpOptions(
        base_url=target.url,
        api_version=version,
        timeout=_TIMEOUT * 1000,
        client_args={"follow_redirects": False, "verify": _tls()},
        async_client_args={"verify": _tls(), "ssl": _tls()},
    )
    with closing(genai.Client(vertexai=False, api_key=target.key or _NO_KEY, http_options=options)) as client:
        yield b""
        if stream:
            for chunk in client._api_client.request_streamed("post", f"{route}?alt=sse", dict(body)):
                yield loads(chunk.body or "{}")
        else:
            yield (client._api_client.request("post", route, dict(body)).body or "").encode()


def _ollama(target: Target, path: str, body: Json, stream: bool) -> Chunks:
    import ollama

    client: Any = ollama.Client(host=target.url, timeout=_TIMEOUT, follow_redirects=False, verify=_tls())
    with closing(client._client) as http:
        http.headers.pop("authorization", None)  # from OLLAMA_API_KEY
        if target.key:
            http.headers["authorization"] = f"Bearer {target.key}"
        yield b""
        if stream:
            yield from client._request(dict, "POST", path, content=dumps(body), stream=True)
        else:
            yield client._request_raw("POST", path, content=dumps(body)).content


def _http(target: Target, path: str, body: Json, stream: bool) -> Chunks:
    import httpx

    headers = {"content-type": "application/json"} | ({"authorization": f"Bearer {target.key}"} if target.key else {})
    with httpx.Client(timeout=_TIMEOUT, verify=_tls()) as client:
        yield b""
        with client.stream("POST", f"{target.url}{path}", content=dumps(body), headers=headers) as response:
            yield from response.raise_for_status().iter_bytes()


TRANSPORTS: dict[str, Callable[[Target, str, Json, bool], Chunks]] = {
    "openai": _openai,
    "anthropic": _anthropic,
    "bedrock": _bedrock,
    "gemini": _gemini,
    "ollama": _ollama,
    "http": _http,
}
