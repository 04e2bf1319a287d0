"""Prints the CPU time that the HTTP seams add to a request that is no model call, under `raindrop run`'s settings.

A whole request takes a hundred times as long, and its noise would hide ours. So each library's sending method is
replaced with one that does nothing, and is timed with and without our wrapper.
"""

import asyncio
import itertools
import time
import timeit

import aiohttp
import httpx
import requests
from yarl import URL

from raindrop import client, testing

ORIGIN = "http://127.0.0.1:1"  # Nothing is sent.
BODY = b'{"to": "+15550100", "text": "Your order has shipped", "tags": ["orders", "shipping"]}'
PATHS = ("/orders", "/surveys/7/responses", "/surveys/{id}/responses", "/v1/messages")
IDS = 1000  # more than the cache of routes holds
REPEATS = 20_000


def senders(session):
    """For each library and path, a function that passes the next request through the seam."""
    by_httpx, by_requests, loop = httpx.Client(), requests.Session(), asyncio.get_running_loop()
    libraries = {
        "httpx": (
            lambda url: httpx.Request("POST", url, content=BODY),
            lambda request: by_httpx._send_handling_auth(request),
        ),
        "requests": (
            lambda url: requests.Request("POST", url, data=BODY).prepare(),
            lambda request: by_requests.send(request),
        ),
        "aiohttp": (
            lambda url: aiohttp.ClientRequest("POST", URL(url), data=BODY, session=session, loop=loop),
            lambda request: request.send(None),
        ),
    }
    found = {}
    for (library, (build, send)), path in itertools.product(libraries.items(), PATHS):
        prepared = [build(ORIGIN + path.format(id=number)) for number in range(IDS)]
        found[library, path] = map(send, itertools.cycle(prepared)).__next__
    return found


def microseconds(send):
    return min(timeit.repeat(send, timer=time.process_time, number=REPEATS, repeat=5)) / REPEATS * 1e6


async def main():
    httpx.Client._send_handling_auth = requests.Session.send = aiohttp.ClientRequest.send = lambda self, request: None
    async with aiohttp.ClientSession() as session:
        cases = senders(session)
        bare = {case: microseconds(send) for case, send in cases.items()}
        client.listen(testing.Calls(), capture_http=True)
        for (library, path), send in sorted(cases.items()):
            print(f"{library:9} {path:24} {microseconds(send) - bare[library, path]:4.1f} µs")


if __name__ == "__main__":
    asyncio.run(main())
