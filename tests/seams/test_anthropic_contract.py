import anthropic
import pytest
from anthropic.resources import Messages

from support.stainless import EveryStyleContract, StainlessContract


class Anthropic:
    format = provider_name = "anthropic"
    events_to_first_text = 3
    client_types = anthropic.Anthropic, anthropic.AsyncAnthropic

    def options(self, is_async):
        return {}

    def connect(self, url, retries):
        return self.client_types[0](base_url=url, max_retries=retries, **self.options(False))

    def connect_async(self, url, retries):
        return self.client_types[1](base_url=url, max_retries=retries, **self.options(True))

    def resource(self, client):
        return client.messages

    def declare(self, name, description, schema):
        return {"name": name, "description": description, "input_schema": schema}

    def request(self, tools=None, text="Refund order 7"):
        request = {"model": self.model, "max_tokens": 64, "messages": [{"role": "user", "content": text}]}
        return request if tools is None else {**request, "tools": tools}


class TestMessages(Anthropic, EveryStyleContract):
    if not hasattr(Messages, "parse"):
        parse = parse_async = None


class TestBeta(Anthropic, StainlessContract):
    create_async = create_stream = stream_helper_async = None

    def resource(self, client):
        return client.beta.messages


class TestBedrockClient(Anthropic, StainlessContract):
    format, provider_name = "bedrock-invoke", "aws.bedrock"
    model = "us.anthropic.claude-1:0"
    client_types = anthropic.AnthropicBedrock, anthropic.AsyncAnthropicBedrock
    create_stream = stream_helper_async = None

    def options(self, is_async):
        return {"aws_region": "us-east-1", "aws_access_key": "test", "aws_secret_key": "test"}


class TestVertexClient(Anthropic, StainlessContract):
    provider_name = "gcp.vertex_ai"
    model = "claude-1@20260101"
    client_types = anthropic.AnthropicVertex, anthropic.AsyncAnthropicVertex
    create_stream_async = stream_helper = None

    def options(self, is_async):
        return {"region": "us-east5", "project_id": "shop", "access_token": "test"}


async def pass_on_async(request, call_next):
    return await call_next(request)


@pytest.mark.skipif(not hasattr(anthropic, "Middleware"), reason="this anthropic has no middleware")
class TestBedrockClientWithMiddleware(TestBedrockClient):
    """Any middleware sends each attempt another way, and makes this client rewrite AWS frames as SSE."""

    def options(self, is_async):
        middleware = pass_on_async if is_async else lambda request, call_next: call_next(request)
        return {**super().options(is_async), "middleware": [middleware]}
