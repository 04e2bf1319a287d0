"""Send a stored call again, edited or not, to any provider: `draft`, then `prepare`, then `send`."""

from raindrop_playground.replay.drafts import Draft, shaped
from raindrop_playground.replay.preparing import Prepared, prepare
from raindrop_playground.replay.runs import Run, send
from raindrop_playground.replay.source import draft
from raindrop_playground.replay.targets import ReplayError, providers

__all__ = ["Draft", "Prepared", "ReplayError", "Run", "draft", "prepare", "providers", "send", "shaped"]
