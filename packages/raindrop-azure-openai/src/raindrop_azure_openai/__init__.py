"""Tool capture for Azure OpenAI. The core's openai seam sees the requests; this adds the factory."""

import copy

from raindrop.factory import RaindropIntegration
from raindrop.plugins import built_in, hookimpl

__all__ = ["RaindropAzureOpenAI", "create_raindrop_azure_openai"]


class RaindropAzureOpenAI(RaindropIntegration):
    """`wrap(AzureOpenAI(...))` captures that client, sync or async, and its copies."""

    integration = "openai"
    finish_reason_property = "azure_openai.finish_reason"


create_raindrop_azure_openai = RaindropAzureOpenAI

INTEGRATION = copy.replace(built_in("openai"), name="azure-openai", package="raindrop-azure-openai", senders=None)
raindrop_integration = hookimpl(lambda: INTEGRATION)
