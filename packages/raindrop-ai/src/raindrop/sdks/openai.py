"""The openai SDK: Chat Completions and Responses, on OpenAI, Azure and compatible services."""

from raindrop.plugins import Integration, hookimpl
from raindrop.sdks import background, sockets, stainless

INTEGRATION = Integration(
    name="openai",
    distribution="openai",
    module="openai",
    requires="1.66",
    seams=[*stainless.seams("openai"), *background.SEAMS, *sockets.OPENAI_SEAMS],
    private=sockets.OPENAI_PRIVATE,
    senders=stainless.senders("openai"),
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
