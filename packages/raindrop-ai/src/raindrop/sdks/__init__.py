"""Seams: the one place in each provider SDK where the request body is about to be sent."""
