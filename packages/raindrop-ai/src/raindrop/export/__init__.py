"""Our own destinations, and the queue in front of each: OTLP, a span exporter, and Raindrop's events."""
