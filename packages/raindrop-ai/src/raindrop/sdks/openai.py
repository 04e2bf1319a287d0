"""The openai SDK: Chat Completions and Responses, on OpenAI, Azure and compatible services."""

from raindrop.plugins import Integration, hookimpl
from raindrop.sdks import stainless

INTEGRATION = Integration(
    name="openai",
    distribution="openai",
    module="openai",
    requires="1.66",
    seams=stainless.seams("openai"),
    senders=stainless.senders("openai"),
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
