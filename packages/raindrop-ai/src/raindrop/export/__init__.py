"""Destinations: OTLP, a span exporter, and Raindrop's events."""
