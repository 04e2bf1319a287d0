"""Destinations: OTLP, a span exporter, and Raindrop's events."""

from raindrop.export.batch import flush_all
from raindrop.export.exporter import exporter_sink, postprocessor, readable
from raindrop.export.otlp import otlp_sink
from raindrop.export.spans import Filtered

__all__ = ["Filtered", "exporter_sink", "flush_all", "otlp_sink", "postprocessor", "readable"]
