"""The real SDKs on in-process transports. A caller's `call` makes one request and reads the whole answer."""

import inspect

NOWHERE = "http://127.0.0.1:9"  # never dialled: the transports answer first


class Caller:
    def __init__(self, asynchronous):
        self.asynchronous = asynchronous
        self.case = None
        self.sent = b""

    async def open(self):
        raise NotImplementedError

    def prepare(self, arguments):
        """What the program would have built before the call, so it is off the clock."""
        return arguments

    def send(self, arguments):
        raise NotImplementedError

    def events(self, result):
        return result

    async def call(self, arguments):
        result = self.send(arguments)
        if inspect.isawaitable(result):
            result = await result
        if self.case.stream and self.asynchronous:
            async for _ in self.events(result):
                pass
        elif self.case.stream:
            for _ in self.events(result):
                pass

    def http_client(self):
        import httpx2

        def answer(request):
            self.sent, chunks = request.content, self.case.chunks
            content = _each(chunks) if self.asynchronous else iter(chunks)
            return httpx2.Response(200, headers={"content-type": self.case.content_type}, content=content)

        return (httpx2.AsyncClient if self.asynchronous else httpx2.Client)(transport=httpx2.MockTransport(answer))


class OpenAI(Caller):
    async def open(self):
        import openai

        kind = openai.AsyncOpenAI if self.asynchronous else openai.OpenAI
        self.client = kind(base_url=NOWHERE + "/v1", http_client=self.http_client())

    def send(self, arguments):
        return self.client.chat.completions.create(**arguments)


class Anthropic(Caller):
    async def open(self):
        import anthropic

        kind = anthropic.AsyncAnthropic if self.asynchronous else anthropic.Anthropic
        self.client = kind(base_url=NOWHERE, http_client=self.http_client(), timeout=60)

    def send(self, arguments):
        return self.client.messages.create(**arguments)


class GenAI(Caller):
    async def open(self):
        from google import genai

        option = "httpx_async_client" if self.asynchronous else "httpx_client"
        self.client = genai.Client(api_key="test", http_options={"base_url": NOWHERE, option: self.http_client()})

    def prepare(self, arguments):
        from google.genai import types

        contents = [types.Content(**content) for content in arguments["contents"]]
        return arguments | {"contents": contents, "config": types.GenerateContentConfig(**arguments["config"])}

    def send(self, arguments):
        models = self.client.aio.models if self.asynchronous else self.client.models
        return (models.generate_content_stream if self.case.stream else models.generate_content)(**arguments)


class LangChain(Caller):
    async def open(self):
        from langchain_openai import ChatOpenAI

        transport = {"http_async_client" if self.asynchronous else "http_client": self.http_client()}
        self.client = ChatOpenAI(model="gpt-5", base_url=NOWHERE + "/v1", use_responses_api=False, **transport)

    def prepare(self, arguments):
        from langchain_core.messages import convert_to_messages

        tools = {"tools": arguments["tools"]} if "tools" in arguments else {}
        usage = {"stream_usage": True} if self.case.stream else {}
        return {"input": convert_to_messages(arguments["messages"]), **tools, **usage}

    def send(self, arguments):
        name = "a" * self.asynchronous + ("stream" if self.case.stream else "invoke")
        return getattr(self.client, name)(**arguments)


class Bedrock(Caller):
    async def open(self):
        settings = {"endpoint_url": NOWHERE, "region_name": "us-east-1"}
        if self.asynchronous:
            from aiobotocore.awsrequest import AioAWSResponse as Response
            from aiobotocore.session import get_session

            self.client = await get_session().create_client("bedrock-runtime", **settings).__aenter__()
        else:
            import boto3
            from botocore.awsrequest import AWSResponse as Response

            self.client = boto3.client("bedrock-runtime", **settings)

        def answer(request, **_):
            self.sent = request.body
            raw = (_AiohttpResponse if self.asynchronous else _Urllib3Response)(self.case.chunks)
            return Response(request.url, 200, {"content-type": self.case.content_type, "x-amzn-requestid": "1"}, raw)

        self.client.meta.events.register("before-send", answer)

    def send(self, arguments):
        return (self.client.converse_stream if self.case.stream else self.client.converse)(**arguments)

    def events(self, result):
        return result["stream"]


class _Urllib3Response:
    def __init__(self, chunks):
        self.chunks = chunks

    def stream(self):
        return self.read_chunked()

    def read_chunked(self):
        return iter(self.chunks)

    def close(self):
        pass


class _AiohttpResponse:
    def __init__(self, chunks):
        self.chunks, self.content = chunks, _AiohttpReader(chunks)

    async def read(self):
        return b"".join(self.chunks)

    def close(self):
        pass


class _AiohttpReader:
    def __init__(self, chunks):
        self.chunks = chunks

    def iter_chunks(self):
        return _each((chunk, True) for chunk in self.chunks)


async def _each(items):
    for item in items:
        yield item


CALLERS = {"openai": OpenAI, "anthropic": Anthropic, "bedrock": Bedrock, "genai": GenAI, "langchain": LangChain}
