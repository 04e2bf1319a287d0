"""The wire formats, found by name or by URL. Each one's module is imported when it is first needed."""

import functools
import importlib
import re

from raindrop.formats.model import Format

# Each format, and how the paths that it serves end.
_ROUTES = {
    "openai-chat": r"/chat/completions|/publishers/mistralai/models/[^/]+:(?:streamR|r)awPredict",
    "openai-responses": r"/responses(?:/compact)?",
    "anthropic": r"/v1/messages|/publishers/anthropic/models/(?!count-tokens)[^/]+:(?:streamR|r)awPredict",
    "bedrock-converse": r"/model/.+/converse(?:-stream)?",
    # InvokeModel also serves models that hold no conversation.
    "bedrock-invoke": r"/model/(?![^/]*(?:embed|rerank|titan-image|nova-canvas|stability\.))"
    r".+/invoke(?:-with-response-stream)?",
    "gemini": r"/[^/]+:(?:streamG|g)enerateContent",
    "gemini-interactions": r"(?:^|/v\d\w*|/locations/[^/]+)/interactions",
    "cohere": r"/v2/chat",
    "cohere-v1": r"/v1/chat",
    "ollama": r"/api/(?:chat|generate)",
}
FORMAT_NAMES = tuple(_ROUTES)

# By domain, in OpenTelemetry's GenAI names where it has one.
_PROVIDERS = {
    "openai.com": "openai",
    "anthropic.com": "anthropic",
    "openai.azure.com": "azure.ai.openai",
    "cognitiveservices.azure.com": "azure.ai.openai",
    "ai.azure.com": "azure.ai.inference",
    "generativelanguage.googleapis.com": "gcp.gemini",
    "cerebras.ai": "cerebras",
    "cohere.ai": "cohere",
    "cohere.com": "cohere",
    "deepinfra.com": "deepinfra",
    "deepseek.com": "deepseek",
    "fireworks.ai": "fireworks",
    "groq.com": "groq",
    "huggingface.co": "huggingface",
    "minimax.io": "minimax",
    "mistral.ai": "mistral_ai",
    "ml.cloud.ibm.com": "ibm.watsonx.ai",
    "models.github.ai": "github",
    "moonshot.ai": "moonshot_ai",
    "moonshot.cn": "moonshot_ai",
    "nebius.com": "nebius",
    "novita.ai": "novita",
    "api.nvidia.com": "nvidia",
    "ollama.com": "ollama",
    "openrouter.ai": "openrouter",
    "perplexity.ai": "perplexity",
    "sambanova.ai": "sambanova",
    "together.ai": "together",
    "together.xyz": "together",
    "ai-gateway.vercel.sh": "vercel",
    "x.ai": "x_ai",
    "z.ai": "z_ai",
}
_REGIONAL = {
    r"(?:.*\.)?bedrock[\w-]*\..*\.(?:amazonaws\.com(?:\.cn)?|api\.aws)": "aws.bedrock",
    r"(?:.*[.-])?aiplatform\.(?:.*\.)?googleapis\.com": "gcp.vertex_ai",
    r"dashscope[\w-]*\.aliyuncs\.com": "dashscope",
}
_OLLAMA_PORT = 11434


@functools.cache
def get_format(name: str) -> Format:
    if name not in _ROUTES:
        raise ValueError(f"unknown wire format {name!r}; the formats are {', '.join(_ROUTES)}")
    found: Format = importlib.import_module(f"{__name__}.{name.replace('-', '_')}").FORMAT
    return found


@functools.lru_cache(maxsize=512)
def format_for(path: str) -> Format | None:
    """The format of a POST to this URL path, whatever its prefix; None if it runs no model."""
    path = "/" + path.partition("?")[0].strip("/").replace("%3A", ":")
    return next((get_format(name) for name, ending in _ROUTES.items() if re.search(f"(?:{ending})$", path)), None)


def maker_of(wire_format: Format) -> str:
    """The provider whose format this is, for a server that is not known by name."""
    maker = wire_format.name.partition("-")[0]
    return {"gemini": "gcp.gemini", "bedrock": "aws.bedrock"}.get(maker, maker)


@functools.lru_cache(maxsize=512)
def provider_for(host: str, port: int | None, default: str) -> str:
    """`gen_ai.provider.name` for a server: one SDK talks to many services."""
    host = host.lower().rstrip(".")
    for domain, provider in _PROVIDERS.items():
        if host == domain or host.endswith("." + domain):
            # A Foundry resource serves Azure OpenAI too, and the client knows which it speaks.
            return default if provider.startswith("azure.") and default.startswith("azure.") else provider
    for pattern, provider in _REGIONAL.items():
        if re.fullmatch(pattern, host):
            return provider
    return "ollama" if port == _OLLAMA_PORT else default
