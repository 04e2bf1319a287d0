"""Tool capture for Azure OpenAI. The core's openai seam sees the requests; this adds the factory."""

from raindrop.factory import RaindropIntegration
from raindrop.plugins import Integration, hookimpl
from raindrop.sdks import openai

__all__ = ["RaindropAzureOpenAI", "create_raindrop_azure_openai"]


class RaindropAzureOpenAI(RaindropIntegration):
    """`wrap(AzureOpenAI(...))` captures that client, sync or async, and its copies."""

    integration = "azure-openai"
    finish_reason_property = "azure_openai.finish_reason"


create_raindrop_azure_openai = RaindropAzureOpenAI

INTEGRATION = Integration(
    name="azure-openai",
    distribution="openai",
    module="openai",
    requires=openai.INTEGRATION.requires,
    package="raindrop-azure-openai",
    seams=openai.INTEGRATION.seams,
)


@hookimpl
def raindrop_integration() -> Integration:
    return INTEGRATION
