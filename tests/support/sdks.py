"""The three main SDKs behind one plain interface, for tests of what must hold on each."""

import anthropic
import openai

from support import bedrock

SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}, "b": {"type": "integer"}}, "required": ["a"]}
HELLO = [{"role": "user", "content": "Hello"}]


def function(name="f", description="Does it", schema=SCHEMA):
    return {"name": name, "description": description, "parameters": schema}


def chat(url):
    create = openai.OpenAI(base_url=url, api_key="SECRET").chat.completions.create
    return lambda functions, messages=HELLO: create(
        model="m", messages=messages, tools=[{"type": "function", "function": each} for each in functions]
    )


def responses(url):
    create = openai.OpenAI(base_url=url, api_key="SECRET", default_query={"key": "SECRET"}).responses.create
    return lambda functions, messages=HELLO: create(
        model="m", input=messages, tools=[{"type": "function", **each} for each in functions]
    )


def messages(url):
    create = anthropic.Anthropic(base_url=url, api_key="SECRET").messages.create
    return lambda functions, messages=HELLO: create(
        model="m", max_tokens=9, messages=messages, tools=[anthropic_tool(**each) for each in functions]
    )


def converse(url):
    client = bedrock.client(url, aws_access_key_id="SECRET", aws_secret_access_key="SECRET", aws_session_token="SECRET")
    return lambda functions, messages=HELLO: client.converse(
        modelId="m",
        messages=[{"role": each["role"], "content": [{"text": each["content"]}]} for each in messages],
        toolConfig={"tools": [bedrock_tool(**each) for each in functions]},
    )


def anthropic_tool(name="f", description="Does it", parameters=SCHEMA):
    return {"name": name, "description": description, "input_schema": parameters}


def bedrock_tool(name="f", description="Does it", parameters=SCHEMA):
    return {"toolSpec": {"name": name, "description": description, "inputSchema": {"json": parameters}}}


EACH = [chat, responses, messages, converse]
