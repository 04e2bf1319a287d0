"""Send a stored call again, edited or not, to any provider: `draft`, then `prepare`, then `send`.

A `Change` states edits once, and prepares any number of calls with them.
"""

from raindrop_playground.replay.changes import Arms, Change
from raindrop_playground.replay.drafts import Draft, shaped
from raindrop_playground.replay.preparing import Prepared, prepare
from raindrop_playground.replay.recordings import Recordings
from raindrop_playground.replay.runs import Run, send
from raindrop_playground.replay.source import draft
from raindrop_playground.replay.targets import ReplayError, providers
from raindrop_playground.replay.variants import Variant, variants

__all__ = [
    "Arms",
    "Change",
    "Draft",
    "Prepared",
    "Recordings",
    "ReplayError",
    "Run",
    "Variant",
    "draft",
    "prepare",
    "providers",
    "send",
    "shaped",
    "variants",
]
