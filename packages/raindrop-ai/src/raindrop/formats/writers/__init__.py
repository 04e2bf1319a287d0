"""Neutral messages, parameters and tools to a request body. Pure, and never imported by capture."""

from raindrop.formats.writers.anthropic import Anthropic
from raindrop.formats.writers.base import Prompt, Writer
from raindrop.formats.writers.bedrock import Converse
from raindrop.formats.writers.gemini import Gemini
from raindrop.formats.writers.openai import Chat, Ollama, Responses

__all__ = ["WRITERS", "Prompt", "Writer"]

WRITERS: dict[str, type[Writer]] = {
    writer.name: writer for writer in (Chat, Responses, Anthropic, Converse, Gemini, Ollama)
}
