"""The SDKs of other services that were made by the same generator as openai's, and so have the same seam."""

from raindrop.plugins import Integration, hookimpl
from raindrop.sdks import stainless


def _integration(name: str, distribution: str, module: str, requires: str) -> Integration:
    return Integration(
        name=name,
        distribution=distribution,
        module=module,
        requires=requires,
        seams=stainless.seams(module, name),
        senders=stainless.senders(module),
    )


INTEGRATIONS = [
    _integration("cerebras", "cerebras-cloud-sdk", "cerebras.cloud.sdk", "2.0"),
    _integration("groq", "groq", "groq", "1.0"),
    _integration("perplexity", "perplexityai", "perplexity", "0.46"),
    _integration("together", "together", "together", "2.0"),
]
raindrop_integration = hookimpl(lambda: INTEGRATIONS)
