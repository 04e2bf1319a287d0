import pytest

from support.contract import SCHEMA, SeamContract, style
from support.oracle import recorded_tools
from support.provider import Call, Reply

litellm = pytest.importorskip("litellm")

TOOL = {"type": "function", "function": {"name": "refund", "description": "d", "parameters": SCHEMA}}
ROUTES = {
    "openai/gpt-4o": ("openai-chat", "openai"),
    "azure/gpt-4o": ("openai-chat", "azure.ai.openai"),
    "deepseek/deepseek-chat": ("openai-chat", "deepseek"),
    "openai/responses/gpt-4o": ("openai-responses", "openai"),
    "anthropic/claude-sonnet-4-5": ("anthropic", "anthropic"),
    "bedrock/converse/amazon.nova-pro-v1:0": ("bedrock-converse", "aws.bedrock"),
    "bedrock/invoke/anthropic.claude-3-5-sonnet-20240620-v1:0": ("bedrock-invoke", "aws.bedrock"),
    "gemini/gemini-2.5-flash": ("gemini", "gcp.gemini"),
    "ollama_chat/llama3.1": ("ollama", "ollama"),
    "cohere_chat/v2/command-r": ("cohere", "cohere"),
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("model", ROUTES)
async def test_each_route_gives_one_exact_span(provider, raindrop_calls, model, stream):
    stream = stream and "cohere" not in model  # LiteLLM cannot read Cohere's event stream
    provider.default = Reply(calls=[Call("refund", {"z": "x"})])
    request = {"model": model, "messages": [{"role": "user", "content": "Hi"}], "tools": [TOOL], "stream": stream}
    if model.startswith("bedrock"):
        request.update(api_base=provider.url, aws_region_name="us-east-1")
    else:
        request.update(api_base=provider.url + ("/v2/chat" if "cohere" in model else ""), api_key="k")
    result, awaited = litellm.completion(**request), await litellm.acompletion(**request)
    if stream:
        assert list(result) and [chunk async for chunk in awaited]
    sent = [each for each in provider.requests if each.format]
    assert [recorded_tools(call.attributes) for call in raindrop_calls] == [each.tools for each in sent]
    assert [(call.tool_names, call.called) for call in raindrop_calls] == [(["refund"], ["refund"])] * 2
    named = {
        (call.attributes["raindrop.request.format"], call.attributes["gen_ai.provider.name"]) for call in raindrop_calls
    }
    assert named == {ROUTES[model]}


class TestLiteLLMsOwnClient(SeamContract):
    format = provider_name = "anthropic"
    events_to_first_text = 3
    # It has no client to wrap, takes no generator, and retries by making a new call.
    test_wrap_captures_one_client_and_its_override_changes_no_request = None
    test_a_generator_of_tools_is_left_to_the_sdk = test_retries_are_one_call = None
    test_extra_body_wins_as_it_does_on_the_wire = None

    def connect(self, url, retries):
        return {"api_base": url, "api_key": "k", "allowed_openai_params": ["tools"]}

    connect_async = connect

    def declare(self, name, description, schema):
        return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}

    def request(self, tools=None, text="Refund order 7"):
        return {"model": f"anthropic/{self.model}", "messages": [{"role": "user", "content": text}], "tools": tools}

    @style
    def completion(self, client, request):
        return litellm.completion(**client, **request).choices

    @style
    async def acompletion(self, client, request):
        return (await litellm.acompletion(**client, **request)).choices

    @style
    def stream(self, client, request):
        for chunk in litellm.completion(**client, **request, stream=True):
            yield chunk.choices

    @style
    async def stream_async(self, client, request):
        async for chunk in await litellm.acompletion(**client, **request, stream=True):
            yield chunk.choices
