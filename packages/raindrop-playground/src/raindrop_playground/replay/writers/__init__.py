"""Neutral messages, parameters and tools to a request body. Pure, and never imported by capture."""

from raindrop_playground.replay.writers.anthropic import Anthropic
from raindrop_playground.replay.writers.base import Prompt, Writer
from raindrop_playground.replay.writers.bedrock import Converse
from raindrop_playground.replay.writers.gemini import Gemini
from raindrop_playground.replay.writers.openai import Chat, Ollama, Responses

__all__ = ["WRITERS", "Prompt", "Writer"]

WRITERS: dict[str, type[Writer]] = {
    writer.name: writer for writer in (Chat, Responses, Anthropic, Converse, Gemini, Ollama)
}
