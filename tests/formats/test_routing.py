import subprocess
import sys

import pytest

from raindrop.formats import format_for, get_format
from raindrop.providers import provider_for
from support.wire import read

VERTEX = "/v1/projects/p/locations/l/publishers"
ROUTES = {
    "openai-chat": ["/chat/completions", "/deployments/x/chat/completions", "/gw/v1/chat/completions/"],
    "openai-responses": ["/responses", "/responses?beta=true", "/openai/v1/responses/compact"],
    "anthropic": ["/v1/messages", "/anthropic/v1/messages", f"{VERTEX}/anthropic/models/c@1:streamRawPredict"],
    "bedrock-converse": ["/model/a%3A0/converse", "/model/arn:aws:bedrock:r:1:x/y/converse-stream"],
    "bedrock-invoke": ["/model/a/invoke", "/model/a/invoke-with-response-stream"],
    "gemini": ["models/g:generateContent", f"{VERTEX}/google/models/g:streamGenerateContent?alt=sse"],
    "gemini-interactions": ["/v1beta/interactions", "/v1beta1/projects/p/locations/global/interactions"],
    "cohere": ["v2/chat", "/v2/chat"],
    "cohere-v1": ["/v1/chat"],
    "ollama": ["/api/chat", "/api/generate"],
    "mistral-agents": ["/v1/agents/completions"],
    "xai": ["/xai_api.Chat/GetCompletion", "/xai_api.Chat/GetCompletionChunk"],
    None: [
        *("/api/v1/presets/mine/chat/completions", "/presets/mine/responses", "/async/chat/completions"),
        *("", "/v1/threads/x/messages", "/v1/messages/count_tokens", "/v1/messages/batches", "/v1/embeddings"),
        *("/responses/input_tokens", "/responses/resp_1/cancel", "/chat/completions/chatcmpl-1", "/v1/batches"),
        *("/model/a/count-tokens", "/model/amazon.titan-embed-text-v2%3A0/invoke", "/models/g:countTokens"),
        *("/models/g:batchGenerateContent", f"{VERTEX}/anthropic/models/count-tokens:rawPredict", "/api/embed"),
        *("/v1beta/interactions/i/cancel", "/myresponses", "/model/a/invoke-with-bidirectional-stream"),
    ],
}


@pytest.mark.parametrize(("path", "name"), [(path, name) for name, paths in ROUTES.items() for path in paths])
def test_paths(path, name):
    assert getattr(format_for(path), "name", None) == name


@pytest.mark.parametrize(
    ("path", "model", "stream"),
    [
        ("/openai/deployments/mine/chat/completions", "mine", False),
        (f"{VERTEX}/anthropic/models/c@1:streamRawPredict", "c@1", True),
        ("/model/us.anthropic.c%3A0/invoke-with-response-stream", "us.anthropic.c:0", True),
        ("/model/arn%3Aaws%3Ax%2Fy/converse", "arn:aws:x/y", False),
        ("/v1beta/models/g:streamGenerateContent", "g", True),
    ],
)
def test_model_and_stream_flag_in_the_path(path, model, stream):
    for body in ({"messages": []}, b"not JSON"):
        request = read(path, body)
        assert (request.model, request.stream) == (model, stream)


def test_anthropic_reads_its_bedrock_path():
    request = get_format("anthropic").read_request(b'{"messages":[]}', "/model/a.c%3A0/invoke-with-response-stream")
    assert (request.model, request.stream) == ("a.c:0", True)


@pytest.mark.parametrize(
    ("host", "port", "provider"),
    [
        ("api.deepseek.com", None, "deepseek"),
        ("API.X.AI", 443, "x_ai"),
        ("notx.ai", 443, "default"),
        ("api.groq.com.example.org", None, "default"),
        ("localhost", 11434, "ollama"),
        ("127.0.0.1", 8000, "default"),
        ("mine.openai.azure.com", None, "azure.ai.openai"),
        ("bedrock-runtime.us-east-1.amazonaws.com", None, "aws.bedrock"),
        ("us-central1-aiplatform.googleapis.com", None, "gcp.vertex_ai"),
        ("generativelanguage.googleapis.com", None, "gcp.gemini"),
    ],
)
def test_providers(host, port, provider):
    assert provider_for(host, port, "default") == provider


def test_an_unknown_format_is_named():
    with pytest.raises(ValueError, match=r"'writers'.*openai-chat"):
        get_format("writers")


def test_only_the_format_in_use_is_imported():
    code = "import sys, raindrop.formats as f; f.format_for('/responses'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "raindrop.formats.openai_responses" in modules
    assert not {"raindrop.formats.anthropic", "raindrop.formats.gemini", "raindrop.formats.openai_chat"} & {*modules}
