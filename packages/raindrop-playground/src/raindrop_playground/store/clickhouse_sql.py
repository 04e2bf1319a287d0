"""The columns of a call, as expressions over the table that the OpenTelemetry Collector's exporter writes."""

import re
from collections.abc import Iterable

from raindrop.records import attributes as names
from raindrop_playground.store import EXPECTED, answers, engine
from raindrop_playground.store.arguments import CALL_PARTS
from raindrop_playground.store.facts import PROMPT_LENGTH
from raindrop_playground.store.loading import REQUEST_ATTRIBUTES
from raindrop_playground.store.words import UNSPACED

START = "toUnixTimestamp64Nano(Timestamp)"
END = f"{START} + toInt64(Duration)"
FAILED = "StatusCode IN ('Error', 'STATUS_CODE_ERROR')"
IS_LISTING = "startsWith(SpanName, 'tools/list ') AND ParentSpanId = '' AND Duration = 0"  # This reads no attribute.
ERROR = f"if({FAILED}, StatusMessage, NULL)"

# Any text that one of `answers.WRITTEN_CALLS` matches holds one of these, once it is a string of JSON.
_MARKS_OF_A_CALL = ('\\"', "<", "\\u003c", "(", "[TOOL_CALLS]", "to=functions.", "Action Input:")


def literal(text: str) -> str:
    """For our own constants. What users give is bound as a parameter."""
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _hashable(column: str) -> str:
    """A hash of NULL is NULL, so it gets a text of its own."""
    return f"ifNull(toString({column}), char(0))"


def _array(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(literal, texts))}]"


_IS_REQUEST = " OR ".join(f"startsWith(name, '{start}')" for start in REQUEST_ATTRIBUTES)
WITHOUT_REQUEST = f"mapFilter((name, value) -> NOT (name = '{names.TOOLS}' OR {_IS_REQUEST}), SpanAttributes)"

BRIEF = "RaindropAttributes"
BRIEF_COLUMN = f"""{BRIEF} Map(LowCardinality(String), String) MATERIALIZED mapApply(
    (name, value) -> (name, if(name = '{names.TOOLS}', hex(sipHash128(value)), value)),
    mapFilter((name, value) -> length(value) < 1000 AND name != '{names.INPUT_MESSAGES}'
        OR name IN ('{names.TOOLS}', '{names.OUTPUT_MESSAGES}') OR startsWith(name, 'raindrop.tools.')
        OR name = '{names.TOOL_CHOICE}', SpanAttributes)
) CODEC(ZSTD(1))"""
"""An optional column: the attributes less the long ones. ClickHouse reads all of a map to get any key of it."""


def _texts_in(message: str) -> str:
    """The texts of a message's text parts."""
    parts = f"arrayFilter(part -> JSONExtractString(part, 'type') = 'text', JSONExtractArrayRaw({message}, 'parts'))"
    return f"arrayFilter(text -> text != '', arrayMap(part -> JSONExtractString(part, 'content'), {parts}))"


_MESSAGES = f"JSONExtractArrayRaw(SpanAttributes['{names.INPUT_MESSAGES}'])"
_IS_ASKED = f"message -> JSONExtractString(message, 'role') = 'user' AND notEmpty({_texts_in('message')})"
_PROMPT = f"arrayStringConcat({_texts_in(f'arrayLast({_IS_ASKED}, {_MESSAGES})')}, '\\n')"

_ROLES = f"arrayMap(message -> JSONExtractString(message, 'role'), {_MESSAGES})"
_REPLIED = f"arrayLastIndex(role -> role = 'assistant', {_ROLES})"
_BEFORE_REPLY = f"arrayLastIndex(role -> role != 'assistant', arraySlice({_ROLES}, 1, {_REPLIED}))"
_LEADING = f"arrayFirstIndex(role -> role != 'system', arrayPushBack({_ROLES}, '')) - 1"
_SYSTEM = f"SpanAttributes['{names.SYSTEM}']"
_PREFIXES = {  # These are the hashes of `prefixes.Prefixes`.
    "instructions": f"if(empty({_MESSAGES}), NULL, cityHash64({_SYSTEM}, arrayResize({_MESSAGES}, {_LEADING})))",
    "history": f"if(empty({_MESSAGES}), NULL, cityHash64({_MESSAGES}))",
    "continues": f"if({_BEFORE_REPLY} = 0, NULL, cityHash64(arrayResize({_MESSAGES}, {_BEFORE_REPLY})))",
}


class Columns:
    """An expression for each column of a call."""

    def __init__(self, *, brief: bool) -> None:
        self._map = BRIEF if brief else "SpanAttributes"
        self.is_call = f"{self._text(names.OPERATION)} IN {names.MODEL_OPERATIONS}"
        self.is_submitted = f"{self._text(names.OUTCOME)} = 'submitted'"
        self.response = self._text(names.RESPONSE_ID)
        hashed = self._text(names.TOOLS) if brief else f"hex(sipHash128({self._text(names.TOOLS)}))"
        # Other writers of the attribute give no digest. Unlike `ifNull`, `multiIf` hashes only where it must.
        self.digest = (
            f"multiIf(NOT {self._has(names.TOOLS)}, NULL, "
            f"{self._has(names.TOOLS_DIGEST)}, {self._text(names.TOOLS_DIGEST)}, {hashed})"
        )
        copies = {**engine.LABELS, **engine.ABOUT_OFFER, **engine.ABOUT_ORIGIN, "expected": EXPECTED}
        output = f"JSONExtractArrayRaw({self._text(names.OUTPUT_MESSAGES)})"
        columns = {
            "id": "SpanId",
            "trace_id": "TraceId",
            "start_ns": START,
            "end_ns": END,
            "error": ERROR,
            "called": self._called(),
            "failed_tools": "NULL",
            "wire_tools": "NULL",
            "tool_tokens": "NULL",
            "caching": "NULL",
            "billing": (
                f"nullIf(toJSONString(mapFilter((name, value) -> startsWith(name, '{names.BILLING}'), {self._map})), "
                "'{}')"
            ),
            **_PREFIXES,
            "prompt": f"nullIf(leftUTF8({_PROMPT}, {PROMPT_LENGTH}), '')",
            **{column: self._optional(name) for column, name in copies.items()},
            **{column: self._count(sources) for column, sources in engine.TOKENS.items()},
            "input_tokens": self._input_tokens(),
            **{column: self._resource(sources) for column, sources in engine.RESOURCE.items()},
            "agent": f"nullIf({self._text(engine.AGENT)}, '')",
            "purpose": (
                f"multiIf(ifNull(trial, '') != '', '{engine.TRIAL}', "
                f"replay_of IS NULL, '{engine.TRAFFIC}', '{engine.REPLAY}')"
            ),
            "digest": self.digest,
            "answered": "error IS NULL AND ifNull(outcome, 'complete') = 'complete'",
            "ending": self._ending(),
            "written": self._written(output),
            "cohort": f"cityHash64({', '.join(map(_hashable, engine.COHORT_COLUMNS))})",
            "edited": f"{self._text(names.EDITED)} = 'true' OR {self._text(names.SHED)} NOT IN ('', '[]')",
            "parts": (
                f"arrayFilter(part -> JSONExtractString(part, 'type') IN {CALL_PARTS}, "
                f"arrayFlatten(arrayMap(message -> JSONExtractArrayRaw(message, 'parts'), {output})))"
            ),
            "searched": _searched(output),
        }
        self._expressions = columns

    def used_by(self, query: str) -> str:
        """A select list of the columns that a query names, and of those that they are computed from.

        ClickHouse would compute no others anyway, but it and its driver would parse them for every query.
        """
        used: set[str] = set()
        texts = [query]
        while texts:
            named = (self._expressions.keys() & re.findall(r"\w+", texts.pop())) - used
            used |= named
            texts += [self._expressions[column] for column in named]
        return ", ".join(f"{value} AS {column}" for column, value in self._expressions.items() if column in used)

    def _has(self, name: str) -> str:
        return f"mapContains({self._map}, '{name}')"

    def _text(self, name: str) -> str:
        return f"{self._map}['{name}']"

    def _optional(self, name: str) -> str:
        """A map gives '' for a key that it lacks, so absence must be asked for."""
        return f"if({self._has(name)}, {self._text(name)}, NULL)"

    def _count(self, sources: Iterable[str]) -> str:
        return f"coalesce({', '.join(f'toUInt64OrNull({self._text(name)})' for name in sources)})"

    def _input_tokens(self) -> str:
        """A count that is less than its cached part has left that part out."""
        given = self._count(engine.TOKENS["input_tokens"])
        cached = "(ifNull(cache_read_tokens, 0) + ifNull(cache_write_tokens, 0))"
        return f"if({given} < {cached}, {given} + {cached}, {given})"

    def _resource(self, sources: tuple[str, ...]) -> str:
        places = [f"ResourceAttributes['{name}']" for name in sources] + [self._text(name) for name in sources]
        found = f"coalesce({', '.join(f"nullIf({place}, '')" for place in places)})"
        is_service = sources == engine.RESOURCE["service"]
        return f"if(startsWith({found}, '{engine.UNNAMED_SERVICE}'), NULL, {found})" if is_service else found

    def _ending(self) -> str:
        pattern = literal(f'"({"|".join(answers.ENDINGS)})"')
        reason = f"extract(lower({self._text(names.FINISH_REASONS)}), {pattern})"
        told = f"nullIf(transform({reason}, {_array(answers.ENDINGS)}, {_array(answers.ENDINGS.values())}, ''), '')"
        lacks_answer = (  # as in `facts._ending`
            f"error IS NULL AND NOT {self._has(names.TOOLS_CALLED)} AND ({self._text(names.OUTCOME)} = 'submitted' "
            f"OR {self._text(names.WITHHELD)} = 'all' "
            f"OR NOT ({self._has(names.OUTCOME)} OR {self._has(names.OUTPUT_MESSAGES)}))"
        )
        return f"ifNull({told}, if({lacks_answer}, '{answers.UNRECORDED}', NULL))"

    def _called(self) -> str:
        """Other instrumentations name the tools called only in the answer."""
        is_named = f"{self._has(names.OUTCOME)} OR {self._has(names.TOOLS_CALLED)}"
        in_answer = "toJSONString(arrayMap(part -> JSONExtractString(part, 'name'), parts))"
        return f"if({is_named}, {self._text(names.TOOLS_CALLED)}, {in_answer})"

    def _written(self, output: str) -> str:
        text = f"arrayStringConcat(arrayFlatten(arrayMap(message -> {_texts_in('message')}, {output})), '\\n')"
        found = ", ".join(f"nullIf(extract({text}, {literal(pattern)}), '')" for pattern in answers.WRITTEN_CALLS)
        # Parsing every answer is slow, and most show at a glance that they hold no call.
        may_hold_one = f"multiSearchAny({self._text(names.OUTPUT_MESSAGES)}, {_array(_MARKS_OF_A_CALL)})"
        return f"if(called IN ('', '[]') AND {may_hold_one}, coalesce({found}), NULL)"


def _searched(output: str) -> str:
    """The latest user message, the results that the request is the first to carry, and the answer, in lower case."""
    replied = f"arrayLastIndex(message -> JSONExtractString(message, 'role') = 'assistant', {_MESSAGES})"
    messages = f"arrayConcat(arraySlice({_MESSAGES}, {replied} + 1), {output})"
    parts = f"arrayFlatten(arrayMap(message -> JSONExtractArrayRaw(message, 'parts'), {messages}))"
    content = (
        "multiIf(JSONExtractString(part, 'type') = 'text', JSONExtractString(part, 'content'), "
        "JSONHas(part, 'arguments'), JSONExtractRaw(part, 'arguments'), JSONExtractRaw(part, 'response'))"
    )
    text = f"arrayStringConcat(arrayPushBack(arrayMap(part -> {content}, {parts}), {_PROMPT}), ' ')"
    unescaped = f"replaceRegexpAll({text}, {literal(r'\\+[nrt]')}, ' ')"
    unaccented = f"replaceRegexpAll(normalizeUTF8NFKD({unescaped}), {literal(r'[\x{300}-\x{36f}]')}, '')"
    return f"replaceAll(lowerUTF8(normalizeUTF8NFC({unaccented})), 'ß', 'ss')"


def word_pattern(word: str) -> str:
    """A regular expression that finds one of `words.wanted` in the column `searched`."""
    if re.match(f"[{UNSPACED}]", word):
        return word
    edge = f"[^\\pL\\pN]|[{UNSPACED}]"
    return f"(?:^|{edge}){word}(?:$|{edge})"
