"""Raindrop tool capture for Amazon Bedrock, on boto3 and aiobotocore."""

from typing import TypeVar

from raindrop.capture.overrides import Declarations
from raindrop.factory import RaindropIntegration

__all__ = ["RaindropBedrock", "create_raindrop_bedrock"]

T = TypeVar("T")


class RaindropBedrock(RaindropIntegration):
    """Captures the Converse and InvokeModel calls of the `bedrock-runtime` clients that it wraps."""

    integration = "bedrock"
    finish_reason_property = "bedrock.finish_reason"

    def async_wrap(self, client: T, tools: Declarations | None = None) -> T:
        """The same as `wrap`, which takes aiobotocore and aioboto3 clients too. It is not a coroutine."""
        return self.wrap(client, tools)


create_raindrop_bedrock = RaindropBedrock
