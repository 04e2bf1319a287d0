"""Spans in OTLP, in and out: for `/v1/traces`, `raindrop import` and `raindrop export`."""
