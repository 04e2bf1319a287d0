"""The seam in botocore, whose responses come from urllib3."""

from typing import Any

from raindrop.calls.urllib3_taps import tap_urllib3
from raindrop.plugins import Integration, Private, Seam, hookimpl
from raindrop.sdks.bedrock.exchange import EXCHANGE, exchange_for, on_attempt, senders


def _on_request(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    if (exchange := exchange_for(instance, args)) is None:
        return wrapped(*args, **kwargs)
    with exchange:
        result = wrapped(*args, **kwargs)
    exchange.received(result, tap_urllib3)
    return result


INTEGRATION = Integration(
    name="bedrock",
    distribution="botocore",
    module="botocore",
    requires="1.35",
    seams=[
        Seam("botocore.client", "BaseClient._make_request", _on_request),
        Seam("botocore.endpoint", "Endpoint._do_get_response", on_attempt, when=EXCHANGE.get),
    ],
    private=[Private("botocore.awsrequest", "_content"), Private("botocore.eventstream", "_event_generator")],
    senders=senders,
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
