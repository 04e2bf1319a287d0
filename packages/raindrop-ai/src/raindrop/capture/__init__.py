"""Scopes, the content gate, and the span of a model call."""
