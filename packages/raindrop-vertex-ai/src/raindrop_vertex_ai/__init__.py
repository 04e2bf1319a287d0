"""Tool capture for google-genai, on Vertex AI and the Gemini API. The core's seam sees the requests."""

import copy

from raindrop.factory import RaindropIntegration
from raindrop.plugins import built_in, hookimpl

__all__ = ["RaindropVertexAI", "create_raindrop_vertex_ai"]


class RaindropVertexAI(RaindropIntegration):
    """`wrap(genai.Client(...))` captures its models, chats and interactions, and those of its `aio`."""

    integration = "google-genai"
    finish_reason_property = "vertex_ai.finish_reason"


create_raindrop_vertex_ai = RaindropVertexAI

INTEGRATION = copy.replace(built_in("google_genai"), name="vertex-ai", package="raindrop-vertex-ai", senders=None)
raindrop_integration = hookimpl(lambda: INTEGRATION)
