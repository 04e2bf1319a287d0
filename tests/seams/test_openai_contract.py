import openai

from support.stainless import EveryStyleContract, StainlessContract


class OpenAI:
    provider_name = "openai"

    def connect(self, url, retries):
        return openai.OpenAI(base_url=f"{url}/v1", max_retries=retries)

    def connect_async(self, url, retries):
        return openai.AsyncOpenAI(base_url=f"{url}/v1", max_retries=retries)


class Chat(OpenAI):
    format = "openai-chat"
    key = "tools"

    def resource(self, client):
        return client.chat.completions

    def helpers(self, client):
        return client.chat.completions if hasattr(client.chat.completions, "parse") else client.beta.chat.completions

    def streaming(self, request):
        return {**request, "stream_options": {"include_usage": True}}

    def declare(self, name, description, schema):
        function = {"name": name, "description": description, "parameters": schema, "strict": True}
        return {"type": "function", "function": function}

    def request(self, tools=None, text="Refund order 7"):
        request = {"model": self.model, "messages": [{"role": "user", "content": text}]}
        return request if tools is None else {**request, self.key: tools}

    def with_extra_body(self, request, tools):
        return {**request, "extra_body": {self.key: tools}}


class TestChat(Chat, EveryStyleContract):
    pass


class TestLegacyFunctions(Chat, StainlessContract):
    key = "functions"
    create_async = create_stream = stream_helper = stream_helper_async = None

    def declare(self, name, description, schema):
        return {"name": name, "description": description, "parameters": schema}


class TestResponses(OpenAI, EveryStyleContract):
    format = "openai-responses"
    events_to_first_text = 4

    def resource(self, client):
        return client.responses

    def declare(self, name, description, schema):
        return {"type": "function", "name": name, "description": description, "parameters": schema, "strict": False}

    def request(self, tools=None, text="Refund order 7"):
        return {"model": self.model, "input": text} | ({} if tools is None else {"tools": tools})
