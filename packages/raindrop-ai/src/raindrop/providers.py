"""What we know of each provider, in one record: its names, its servers, and the APIs that a replay can go to.

This is plain data. A plugin adds a record through the hook `raindrop_provider`.
"""

import functools
import re

import msgspec

__all__ = ["Api", "Provider"]


class Api(msgspec.Struct, frozen=True, kw_only=True):
    """An API that a replay can go to. The defaults describe a copy of OpenAI's Chat Completions."""

    name: str  # This is the value of `--provider`.
    label: str
    format: str = "openai-chat"
    dialect: str = "compatible"  # This target in `raindrop.tools` has its shape of tools and its rules.
    client: str = "openai"  # It sends the key as this client does. OpenAI's sends a bearer token.
    url: str | None = None  # This is its public address, if it has just one.
    url_envs: tuple[str, ...] = ()  # These variables may hold another address.
    key_envs: tuple[str, ...] = ()
    needs_key: bool = True
    project_envs: tuple[str, ...] = ()  # On Vertex AI, these variables name the project.
    location_envs: tuple[str, ...] = ()  # These name the region.
    takes_stream_options: bool = True  # Chat Completions counts a stream's tokens only if that field asks it to.
    reasoning_key: str | None = None  # It wants earlier reasoning back in this field of a chat message.
    proxied: bool = False  # `raindrop proxy` stands in for it by default, through the first of `url_envs`.
    fallback_url_envs: tuple[str, ...] = ()  # Some clients read these variables, but only while `url_envs` are unset.


class Provider(msgspec.Struct, frozen=True, kw_only=True):
    name: str  # This is `gen_ai.provider.name`, in OpenTelemetry's spelling where it has one.
    aliases: tuple[str, ...] = ()  # LiteLLM and other instrumentations call it by these names.
    openinference: str | None = None  # This is its `llm.provider`, if that differs from `name`.
    domains: tuple[str, ...] = ()  # Its servers are at or under these.
    host_pattern: str | None = None  # This matches servers whose names hold a region.
    port: int | None = None  # This identifies a server that people run themselves.
    apis: tuple[Api, ...] = ()


def chat_api(name: str, label: str, url: str, *, dialect: str = "compatible", takes_stream_options: bool = True) -> Api:
    """A copy of Chat Completions whose variables are `NAME_API_KEY` and `NAME_BASE_URL`."""
    return Api(
        name=name,
        label=label,
        dialect=dialect,
        url=url,
        url_envs=(f"{name.upper()}_BASE_URL",),
        key_envs=(f"{name.upper()}_API_KEY",),
        takes_stream_options=takes_stream_options,
    )


def _with_responses(chat: Api, label: str) -> tuple[Api, Api]:
    """A Chat Completions API, and the Responses API that shares its address and key."""
    shape = "openai-responses"
    name = f"{chat.name}-responses"
    return chat, msgspec.structs.replace(chat, name=name, label=label, format=shape, dialect=shape, proxied=False)


_BUILT_IN = (
    Provider(
        name="openai",
        domains=("openai.com",),
        apis=_with_responses(
            Api(
                name="openai",
                label="OpenAI (Chat Completions)",
                dialect="openai",
                url="https://api.openai.com/v1",
                url_envs=("OPENAI_BASE_URL",),
                key_envs=("OPENAI_API_KEY",),
                proxied=True,
                fallback_url_envs=("OPENAI_API_BASE", "AZURE_OPENAI_ENDPOINT"),
            ),
            "OpenAI (Responses)",
        ),
    ),
    Provider(
        name="azure.ai.openai",
        aliases=("azure",),
        openinference="azure",
        domains=("openai.azure.com", "cognitiveservices.azure.com"),
        apis=_with_responses(
            Api(
                name="azure",
                label="Azure OpenAI (Chat Completions)",
                dialect="azure",
                url_envs=("AZURE_OPENAI_ENDPOINT",),
                key_envs=("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
            ),
            "Azure OpenAI (Responses)",
        ),
    ),
    Provider(name="azure.ai.inference", domains=("ai.azure.com",)),
    Provider(
        name="anthropic",
        domains=("anthropic.com",),
        apis=(
            Api(
                name="anthropic",
                label="Anthropic",
                format="anthropic",
                dialect="anthropic",
                client="anthropic",
                url="https://api.anthropic.com",
                url_envs=("ANTHROPIC_BASE_URL",),
                key_envs=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
                proxied=True,
                fallback_url_envs=("ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"),
            ),
        ),
    ),
    Provider(
        name="aws.bedrock",
        aliases=("bedrock", "aws"),
        openinference="aws",
        host_pattern=r"(?:.*\.)?bedrock[\w-]*\..*\.(?:amazonaws\.com(?:\.cn)?|api\.aws)",
        apis=(
            Api(
                name="bedrock",
                label="Amazon Bedrock",
                format="bedrock-converse",
                dialect="bedrock",
                client="bedrock",
                url_envs=("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL"),
                key_envs=("AWS_BEARER_TOKEN_BEDROCK",),
                needs_key=False,  # botocore finds credentials of every other kind.
            ),
        ),
    ),
    Provider(
        name="gcp.gemini",
        aliases=("gemini", "google", "gcp"),
        openinference="google",
        domains=("generativelanguage.googleapis.com",),
        apis=(
            Api(
                name="gemini",
                label="Google Gemini",
                format="gemini",
                dialect="gemini",
                client="gemini",
                url="https://generativelanguage.googleapis.com",
                url_envs=("GOOGLE_GEMINI_BASE_URL",),
                key_envs=("GOOGLE_API_KEY", "GEMINI_API_KEY"),
                proxied=True,
            ),
        ),
    ),
    Provider(
        name="gcp.vertex_ai",
        aliases=("vertex", "vertexai", "vertex_ai", "vertex_ai_beta"),
        openinference="google",
        host_pattern=r"(?:.*[.-])?aiplatform\.(?:.*\.)?googleapis\.com",
        apis=(
            Api(
                name="vertex",
                label="Gemini on Vertex AI",
                format="gemini",
                dialect="vertex",
                client="vertex",
                url_envs=("GOOGLE_VERTEX_BASE_URL",),
                key_envs=("CLOUDSDK_AUTH_ACCESS_TOKEN", "GOOGLE_VERTEX_API_KEY"),
                needs_key=False,  # google-auth finds the default credentials.
                project_envs=("GOOGLE_CLOUD_PROJECT",),
                location_envs=("GOOGLE_CLOUD_LOCATION",),
            ),
            Api(
                name="vertex-anthropic",
                label="Claude on Vertex AI",
                format="anthropic",
                dialect="anthropic",
                client="vertex",
                url_envs=("ANTHROPIC_VERTEX_BASE_URL",),
                key_envs=("CLOUDSDK_AUTH_ACCESS_TOKEN",),
                needs_key=False,
                project_envs=("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT"),
                location_envs=("CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION"),
            ),
        ),
    ),
    Provider(
        name="perplexity",
        domains=("perplexity.ai",),
        apis=(
            chat_api(
                "perplexity",
                "Perplexity",
                "https://api.perplexity.ai",
                dialect="perplexity",
                takes_stream_options=False,
            ),
        ),
    ),
    Provider(
        name="deepseek",
        domains=("deepseek.com",),
        apis=(
            msgspec.structs.replace(
                chat_api("deepseek", "DeepSeek", "https://api.deepseek.com", dialect="deepseek"),
                reasoning_key="reasoning_content",
            ),
        ),
    ),
    Provider(
        name="x_ai",
        aliases=("xai",),
        domains=("x.ai",),
        apis=(chat_api("xai", "xAI", "https://api.x.ai/v1", dialect="xai"),),
    ),
    Provider(
        name="mistral_ai",
        aliases=("mistral", "mistralai"),
        domains=("mistral.ai",),
        apis=(
            chat_api("mistral", "Mistral", "https://api.mistral.ai/v1", dialect="mistral", takes_stream_options=False),
        ),
    ),
    Provider(
        name="groq",
        domains=("groq.com",),
        apis=(chat_api("groq", "Groq", "https://api.groq.com/openai/v1", dialect="groq"),),
    ),
    Provider(
        name="ollama",
        aliases=("ollama_chat",),
        domains=("ollama.com",),
        port=11434,
        apis=(
            Api(
                name="ollama",
                label="Ollama",
                format="ollama",
                dialect="ollama",
                client="ollama",
                url="http://127.0.0.1:11434",
                url_envs=("OLLAMA_HOST",),
                key_envs=("OLLAMA_API_KEY",),
                needs_key=False,
                proxied=True,
            ),
        ),
    ),
    Provider(name="cerebras", domains=("cerebras.ai",)),
    Provider(name="cohere", aliases=("cohere_chat",), domains=("cohere.ai", "cohere.com")),
    Provider(name="dashscope", host_pattern=r"dashscope[\w-]*\.aliyuncs\.com"),
    Provider(name="deepinfra", domains=("deepinfra.com",)),
    Provider(name="fireworks", domains=("fireworks.ai",)),
    Provider(name="github", domains=("models.github.ai",)),
    Provider(name="huggingface", domains=("huggingface.co",)),
    Provider(name="ibm.watsonx.ai", domains=("ml.cloud.ibm.com",)),
    Provider(name="minimax", domains=("minimax.io",)),
    Provider(name="moonshot_ai", domains=("moonshot.ai", "moonshot.cn")),
    Provider(name="nebius", domains=("nebius.com",)),
    Provider(name="novita", domains=("novita.ai",)),
    Provider(name="nvidia", domains=("api.nvidia.com",)),
    Provider(name="openrouter", domains=("openrouter.ai",)),
    Provider(name="sambanova", domains=("sambanova.ai",)),
    Provider(name="together", domains=("together.ai", "together.xyz")),
    Provider(name="vercel", domains=("ai-gateway.vercel.sh",)),
    Provider(name="z_ai", domains=("z.ai",)),
    Provider(
        name="compatible",
        apis=(Api(name="compatible", label="OpenAI-compatible server", needs_key=False, takes_stream_options=False),),
    ),
)

PROVIDERS: dict[str, Provider] = {}
APIS: dict[str, Api] = {}


def add(provider: Provider) -> None:
    """Register a provider. It may not take another's name, since the other's key would then go to a new address."""
    taken = {provider.name} & PROVIDERS.keys() | {api.name for api in provider.apis} & APIS.keys()
    if taken:
        raise ValueError(f"there is already a provider named {min(taken)!r}")
    PROVIDERS[provider.name] = provider
    APIS.update({api.name: api for api in provider.apis})
    provider_for.cache_clear()


def named(name: str) -> Provider | None:
    """The provider with this name or alias."""
    return PROVIDERS.get(name) or next((each for each in PROVIDERS.values() if name in each.aliases), None)


def standard_name(name: str) -> str:
    """`gen_ai.provider.name` for what another library calls a provider."""
    return provider.name if (provider := named(name)) else name


def owner(api: Api) -> Provider:
    return next(provider for provider in PROVIDERS.values() if api in provider.apis)


@functools.lru_cache(maxsize=512)
def provider_for(host: str, port: int | None, default: str) -> str:
    """`gen_ai.provider.name` for a server. One SDK talks to many services, so the host says more than the SDK."""
    host = host.lower().rstrip(".")
    for provider in PROVIDERS.values():
        in_domain = any(host == domain or host.endswith("." + domain) for domain in provider.domains)
        if in_domain or (provider.host_pattern and re.fullmatch(provider.host_pattern, host)):
            # A Foundry resource serves Azure OpenAI too, and the client knows which of the two it speaks.
            return default if provider.name.startswith("azure.") and default.startswith("azure.") else provider.name
    return next((provider.name for provider in PROVIDERS.values() if port and provider.port == port), default)


for _provider in _BUILT_IN:
    add(_provider)
