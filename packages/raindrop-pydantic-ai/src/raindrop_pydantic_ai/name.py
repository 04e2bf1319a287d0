"""The integration's name. It has a module of its own so that the other two can import it without a circle."""

NAME = "pydantic-ai"
