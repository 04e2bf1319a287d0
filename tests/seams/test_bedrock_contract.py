import json

import pytest

from support import bedrock
from support.contract import SeamContract, style

pytestmark = pytest.mark.usefixtures("quick_aws_retries")


@pytest.fixture
def quick_aws_retries(monkeypatch):
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda self, context: 0)


class Bedrock(SeamContract):
    provider_name = "aws.bedrock"
    connect, connect_async = staticmethod(bedrock.client), staticmethod(bedrock.async_client)
    # botocore refuses a generator, has no `extra_body`, and asks for no compression.
    test_a_generator_of_tools_is_left_to_the_sdk = None
    test_extra_body_wins_as_it_does_on_the_wire = None
    test_a_compressed_answer_is_read = None


class ConverseTools:
    def declare(self, name, description, schema):
        return {"toolSpec": {"name": name, "description": description, "inputSchema": {"json": schema}}}

    def body(self, tools, text):
        body = {"messages": [{"role": "user", "content": [{"text": text}]}]}
        return body if tools is None else {**body, "toolConfig": {"tools": tools}}


class TestConverse(ConverseTools, Bedrock):
    format = "bedrock-converse"
    model = "arn:aws:bedrock:us-east-1:000000000000:inference-profile/us.amazon.nova-pro-v1:0"

    def request(self, tools=None, text="Refund order 7"):
        return {"modelId": self.model, **self.body(tools, text)}

    @style
    def converse(self, client, request):
        return client.converse(**request)

    @style
    async def converse_async(self, client, request):
        return await client.converse(**request)

    @style
    def converse_stream(self, client, request):
        stream = client.converse_stream(**request)["stream"]
        yield stream
        yield from stream

    @style
    async def converse_stream_async(self, client, request):
        stream = (await client.converse_stream(**request))["stream"]
        try:
            yield stream
            async for event in stream:
                yield event
        finally:
            stream.close()


class Invoke(Bedrock):
    format = "bedrock-invoke"

    def request(self, tools=None, text="Refund order 7"):
        return {"modelId": self.model, "body": json.dumps(self.body(tools, text))}

    @style
    def invoke(self, client, request):
        body = client.invoke_model(**request)["body"]
        return body, body.read(5), body.read()

    @style
    async def invoke_async(self, client, request):
        body = (await client.invoke_model(**request))["body"]
        return body, await body.read(5), await body.read()

    @style
    def invoke_stream(self, client, request):
        stream = client.invoke_model_with_response_stream(**request)["body"]
        try:
            yield stream
            yield from stream
        finally:
            stream.close()

    @style
    async def invoke_stream_async(self, client, request):
        stream = (await client.invoke_model_with_response_stream(**request))["body"]
        yield stream
        async for event in stream:
            yield event


class TestInvokeAnthropic(Invoke):
    model = "us.anthropic.claude-1:0"
    events_to_first_text = 3

    def declare(self, name, description, schema):
        return {"name": name, "description": description, "input_schema": schema}

    def body(self, tools, text):
        body = {"anthropic_version": "bedrock-2023-05-31", "messages": [{"role": "user", "content": text}]}
        return body if tools is None else {**body, "tools": tools}


class TestInvokeNova(ConverseTools, Invoke):
    model = "amazon.nova-pro-v1:0"
    invoke_async = invoke_stream = None


class TestInvokeOpenAI(Invoke):
    model = "openai.gpt-oss-20b-1:0"
    invoke = invoke_stream_async = None

    def declare(self, name, description, schema):
        return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}

    def body(self, tools, text):
        body = {"messages": [{"role": "user", "content": text}], "stream_options": {"include_usage": True}}
        return body if tools is None else {**body, "tools": tools}
