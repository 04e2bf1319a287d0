"""Destinations: OTLP, a span exporter, and Raindrop's events."""

from raindrop.export.batch import flush_all
from raindrop.export.exporter import exporter_sink, readable
from raindrop.export.otlp import otlp_sink

__all__ = ["exporter_sink", "flush_all", "otlp_sink", "readable"]
