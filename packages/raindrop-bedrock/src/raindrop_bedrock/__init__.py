"""Raindrop tool capture for Amazon Bedrock, on boto3 and aiobotocore."""

from raindrop.factory import RaindropIntegration

__all__ = ["RaindropBedrock", "create_raindrop_bedrock"]


class RaindropBedrock(RaindropIntegration):
    """Captures the Converse and InvokeModel calls of the `bedrock-runtime` clients that it wraps."""

    integration = "bedrock"
    finish_reason_property = "bedrock.finish_reason"
    async_wrap = RaindropIntegration.wrap  # `wrap` takes aiobotocore and aioboto3 clients too.


create_raindrop_bedrock = RaindropBedrock
