"""The call styles that the openai and anthropic SDKs share."""

from support.contract import SeamContract, style


class StainlessContract(SeamContract):
    """A subclass names its `resource`, the object that has `create`."""

    def resource(self, client):
        raise NotImplementedError

    def helpers(self, client):
        """The object that has `stream` and `parse`."""
        return self.resource(client)

    def streaming(self, request):
        return request

    @style
    def create(self, client, request):
        return self.resource(client).create(**request)

    @style
    async def create_async(self, client, request):
        return await self.resource(client).create(**request)

    @style
    def create_stream(self, client, request):
        stream = self.resource(client).create(**self.streaming(request), stream=True)
        yield stream
        yield from stream

    @style
    async def create_stream_async(self, client, request):
        stream = await self.resource(client).create(**self.streaming(request), stream=True)
        yield stream
        async for event in stream:
            yield event

    @style
    def stream_helper(self, client, request):
        with self.helpers(client).stream(**self.streaming(request)) as stream:
            yield stream
            yield from stream

    @style
    async def stream_helper_async(self, client, request):
        async with self.helpers(client).stream(**self.streaming(request)) as stream:
            yield stream
            async for event in stream:
                yield event


class EveryStyleContract(StainlessContract):
    """The rarer styles too, which do not depend on the kind of client."""

    @style
    def parse(self, client, request):
        return self.helpers(client).parse(**request)

    @style
    async def parse_async(self, client, request):
        return await self.helpers(client).parse(**request)

    @style
    def with_options(self, client, request):
        return self.resource(client.with_options(timeout=30).copy()).create(**request)

    @style
    async def raw_response_async(self, client, request):
        raw = await self.resource(client).with_raw_response.create(**request)
        return raw, raw.headers["content-type"], raw.http_response.content

    @style
    def raw_response_stream(self, client, request):
        raw = self.resource(client).with_raw_response.create(**self.streaming(request), stream=True)
        with raw.parse() as stream:
            yield raw, raw.headers["content-type"], stream
            yield from stream

    @style
    def streaming_response(self, client, request):
        with self.resource(client).with_streaming_response.create(**request) as response:
            return response, response.parse(), type(response.elapsed)

    @style
    async def streaming_response_lines_async(self, client, request):
        create = self.resource(client).with_streaming_response.create
        async with create(**self.streaming(request), stream=True) as response:
            yield response
            async for line in response.iter_lines():
                yield line
