"""Text as the words that a search matches, whatever their case and accents."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

_WORD = re.compile(r"[^\W_]+")
_ACCENTS = re.compile("[\u0300-\u036f]")
# Thai, Lao, kana and Han have no spaces between words. Korean has, but joins particles to its words.
UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_UNSPACED = re.compile(f"([{UNSPACED}]+)")


def wanted(query: str) -> list[str]:
    """The words that a text must hold. None of them can be read as a query's syntax."""
    return list(dict.fromkeys(_words(query, searching=True)))


def indexed(text: str) -> str:
    """The text for FTS5's `ascii` tokenizer, which folds and splits nothing beyond ASCII."""
    return text if text.isascii() else " ".join(_words(text, searching=False))


def text_of(value: Any) -> str:
    """The keys, texts and numbers in a JSON value, without its inline media."""
    found: list[str] = []
    left = [value]
    while left:
        match left.pop():
            case {"type": "blob"} | None:
                pass
            case dict(fields):
                found.extend(fields)
                left.extend(fields.values())
            case list(items):
                left.extend(items)
            case other:
                found.append(str(other))
    return " ".join(found)


def _words(text: str, *, searching: bool) -> Iterator[str]:
    plain = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text))).casefold()
    for index, stretch in enumerate(_UNSPACED.split(plain)):
        if index % 2 == 0:
            yield from _WORD.findall(stretch)
            continue
        # Such a stretch is found by its pairs of characters, unless the query is a single character.
        yield from (stretch[at : at + 2] for at in range(len(stretch) - 1))
        if not searching or len(stretch) == 1:
            yield from stretch
