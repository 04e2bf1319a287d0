"""The callback handler, apart because its base class imports LangChain."""

from raindrop_langchain.handler import RaindropCallbackHandler


class RaindropDeepAgentsHandler(RaindropCallbackHandler):
    """Captures the deep agents that it is a callback of. A subagent's run is a child of its `task` tool span."""
