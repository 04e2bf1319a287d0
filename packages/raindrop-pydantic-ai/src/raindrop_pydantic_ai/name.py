"""The integration's name, apart so that both other modules can import it."""

NAME = "pydantic-ai"
