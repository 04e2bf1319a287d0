"""The tables of the SQLite file, which is in WAL mode. Each has one row for each:

traces, spans              trace; span, with its short attributes as JSON and references to pieces and lists
calls, uses                model call; tool call, with its faults and outcome
cohorts                    combination of list, tool choice, ending, agent, release and model that some calls share
call_tallies, use_tallies  cohort (and tool) on one day, with the sums that spare reading every call
lists, pieces              distinct list; distinct tool, message, run of messages or long string
trials                     trial, as JSON. Its runs are spans with `raindrop.trial.id`; `prune` goes by its start
words                      call, in an FTS5 index
waiting                    result whose tool call has not arrived
"""

from raindrop.records import attributes as names
from raindrop_playground.store.engine import DAY_NS, PRICE_STEPS, TOKENS

LISTING = f"""json_extract(attributes, '$."{names.MCP_LISTING}"')"""
LATEST_LISTINGS = f"""
SELECT (SELECT key FROM spans WHERE kind = 'listing' AND {LISTING} = +wanted.value ORDER BY start_ns DESC LIMIT 1)
FROM json_each(?) AS wanted
"""
"""For each id in a JSON array, the key of one span of that MCP listing. Each process exports its own."""
SPANS_BY_IDS = (
    "json_each(?) AS wanted CROSS JOIN traces ON traces.id = json_extract(wanted.value, '$[0]') "
    "CROSS JOIN spans ON trace = traces.key AND spans.id = json_extract(wanted.value, '$[1]')"
)
"""What follows FROM to give the spans for a JSON array of pairs: a trace's id and a span's."""


def _tool_tokens_within(*counts: str) -> str:
    """Tools stand first in a prompt, so they are the first tokens to be read from a cache, or written to one."""
    return f"min(ifnull({{row}}.tool_tokens, 0), {' + '.join(f'ifnull({{row}}.{count}, 0)' for count in counts)})"


# The tallies hold, for each day, these sums over a table's rows. They are what lets a question skip a million calls.
CALL_SUMS = {
    "calls": "1",
    **{column: f"ifnull({{row}}.{column}, 0)" for column in TOKENS},
    "tool_tokens": "ifnull(min({row}.tool_tokens, ifnull({row}.input_tokens, {row}.tool_tokens)), 0)",
    "tools_read": _tool_tokens_within("cache_read_tokens"),
    "tools_read_or_written_1h": _tool_tokens_within("cache_read_tokens", "cache_write_1h_tokens"),
    "tools_read_or_written": _tool_tokens_within("cache_read_tokens", "cache_write_tokens"),
}
# Calls are summed together only if the same prices apply to them. The band is -1 for a call that reports no usage.
CALL_KEYS = {
    "cohort INTEGER": "{row}.cohort",
    "band INTEGER": f"ifnull({' + '.join(f'({{row}}.input_tokens > {step})' for step in PRICE_STEPS)}, -1)",
    "billing TEXT": "ifnull({row}.billing, '')",
}
USE_KEYS = {"name TEXT": "{row}.name", "cohort INTEGER": "{row}.cohort"}
USE_SUMS = {
    "uses": "1",
    "server": "{row}.status = 'server'",
    "invalid": "{row}.status = 'invalid'",
    "failed": "{row}.outcome = 'failed'",
    "unanswered": "{row}.outcome = 'unanswered'",
    "repeated": "{row}.repeated",
    "calls": "{row}.first",
}


def _tallies(name: str, table: str, keys: dict[str, str], sums: dict[str, str], changing: str) -> list[str]:
    """A table of daily sums, and the triggers that keep it true. `changing` names the columns that are ever updated."""
    columns = [*keys, *(f"{column} INTEGER" for column in ("day", *sums))]
    primary = ", ".join(key.split()[0] for key in keys)
    additions = ", ".join(f"{column} = {column} + excluded.{column}" for column in sums)

    def add(row: str, sign: str) -> str:
        values = [term.format(row=row) for term in keys.values()] + [f"{row}.start_ns / {DAY_NS}"]
        values += [f"{sign}({term.format(row=row)})" for term in sums.values()]
        return f"INSERT INTO {name} VALUES ({', '.join(values)}) ON CONFLICT DO UPDATE SET {additions};"

    return [
        f"CREATE TABLE {name} ({', '.join(columns)}, PRIMARY KEY ({primary}, day)) WITHOUT ROWID",
        f"CREATE TRIGGER {table}_added AFTER INSERT ON {table} BEGIN {add('new', '+')} END",
        f"CREATE TRIGGER {table}_deleted AFTER DELETE ON {table} BEGIN {add('old', '-')} END",
        f"CREATE TRIGGER {table}_changed AFTER UPDATE OF {changing} ON {table} "
        f"BEGIN {add('old', '-')} {add('new', '+')} END",
    ]


_TABLES = f"""
CREATE TABLE pieces (key INTEGER PRIMARY KEY, digest TEXT NOT NULL UNIQUE, inside TEXT, data BLOB NOT NULL);
CREATE TABLE lists (key INTEGER PRIMARY KEY, digest TEXT NOT NULL UNIQUE, pieces TEXT NOT NULL);

CREATE TABLE traces (
    key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL, cohorts TEXT
);
CREATE INDEX traces_by_time ON traces (start_ns, id);
CREATE INDEX traces_by_cohorts ON traces (cohorts);

CREATE TABLE spans (
    key INTEGER PRIMARY KEY AUTOINCREMENT, trace INTEGER NOT NULL REFERENCES traces, id TEXT NOT NULL, parent_id TEXT,
    name TEXT NOT NULL, start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL, client INTEGER NOT NULL, error TEXT,
    kind TEXT NOT NULL, agent TEXT, tools INTEGER REFERENCES lists, resource INTEGER REFERENCES pieces,
    body INTEGER REFERENCES pieces, texts TEXT NOT NULL, attributes TEXT NOT NULL,
    UNIQUE (trace, id)
);
CREATE INDEX spans_without_agent ON spans (trace, parent_id) WHERE agent IS NULL AND kind != 'tool';
CREATE INDEX spans_by_listing ON spans ({LISTING}, start_ns) WHERE kind = 'listing';

CREATE TABLE cohorts (
    cohort INTEGER PRIMARY KEY, identity TEXT NOT NULL UNIQUE,
    digest TEXT, capture TEXT, source TEXT, unknown TEXT, withheld TEXT, choice TEXT, answered INTEGER NOT NULL,
    ending TEXT, written TEXT, listings TEXT,
    purpose TEXT NOT NULL, agent TEXT, service TEXT, release TEXT, environment TEXT, event TEXT, provider TEXT,
    model TEXT, response_model TEXT
);
CREATE INDEX cohorts_by_agent ON cohorts (agent, service, environment);

CREATE TABLE calls (
    span INTEGER PRIMARY KEY REFERENCES spans, cohort INTEGER NOT NULL REFERENCES cohorts,
    trace INTEGER NOT NULL REFERENCES traces, invalid INTEGER NOT NULL, id TEXT NOT NULL, start_ns INTEGER NOT NULL,
    end_ns INTEGER NOT NULL, error TEXT, called TEXT, failed_tools TEXT, expected TEXT, prompt TEXT, wire_tools TEXT,
    user TEXT, conversation TEXT, run TEXT, replay_of TEXT, trial TEXT, outcome TEXT, response_id TEXT,
    input_tokens INTEGER, output_tokens INTEGER, cache_read_tokens INTEGER, cache_write_tokens INTEGER,
    reasoning_tokens INTEGER, cache_write_1h_tokens INTEGER, tool_tokens INTEGER, billing TEXT, caching TEXT,
    instructions INTEGER, history INTEGER, continues INTEGER
);
CREATE INDEX calls_by_time ON calls (start_ns, id, cohort, trace);
CREATE INDEX calls_by_cohort ON calls (cohort, start_ns, id);
CREATE INDEX calls_by_trace ON calls (trace, start_ns, id, cohort);
CREATE INDEX calls_by_id ON calls (id);
CREATE INDEX calls_by_user ON calls (user, start_ns, id) WHERE user IS NOT NULL;
CREATE INDEX calls_by_conversation ON calls (conversation, start_ns, id) WHERE conversation IS NOT NULL;
CREATE INDEX calls_by_run ON calls (run, start_ns, id) WHERE run IS NOT NULL;
CREATE INDEX calls_by_source ON calls (replay_of, start_ns, id) WHERE replay_of IS NOT NULL;
CREATE INDEX calls_by_trial ON calls (trial, start_ns, id) WHERE trial IS NOT NULL;
CREATE INDEX calls_by_response ON calls (response_id, start_ns, id) WHERE response_id IS NOT NULL;
CREATE INDEX calls_failed ON calls (start_ns, id) WHERE (error IS NOT NULL OR failed_tools IS NOT NULL);
CREATE INDEX calls_invalid ON calls (start_ns, id) WHERE invalid;
CREATE INDEX calls_expected ON calls (start_ns, id) WHERE expected IS NOT NULL;

CREATE TABLE uses (
    call INTEGER NOT NULL REFERENCES calls, position INTEGER NOT NULL, cohort INTEGER NOT NULL, trace INTEGER NOT NULL,
    start_ns INTEGER NOT NULL, name TEXT NOT NULL, first INTEGER NOT NULL, link INTEGER NOT NULL,
    place INTEGER NOT NULL, arguments INTEGER NOT NULL, status TEXT NOT NULL, faults TEXT, repeated INTEGER NOT NULL,
    outcome TEXT NOT NULL, carried INTEGER NOT NULL, seconds REAL, result INTEGER REFERENCES pieces,
    error INTEGER REFERENCES pieces,
    PRIMARY KEY (call, position)
) WITHOUT ROWID;
CREATE INDEX uses_by_name ON uses (name, trace, cohort, start_ns);
CREATE INDEX uses_by_link ON uses (link, start_ns);
CREATE INDEX uses_by_place ON uses (place, start_ns);
CREATE INDEX uses_by_error ON uses (name, error, cohort, start_ns) WHERE error IS NOT NULL;
CREATE INDEX uses_by_result ON uses (name, outcome, result, cohort, start_ns) WHERE result IS NOT NULL;

CREATE TABLE waiting (
    link INTEGER NOT NULL, start_ns INTEGER NOT NULL, span INTEGER NOT NULL REFERENCES spans,
    PRIMARY KEY (link, start_ns, span)
) WITHOUT ROWID;
CREATE INDEX waiting_by_span ON waiting (span);

CREATE TABLE trials (id TEXT PRIMARY KEY, start_ns INTEGER NOT NULL, summary TEXT NOT NULL, calls TEXT NOT NULL);

CREATE VIRTUAL TABLE words USING fts5 (text, content = '', detail = none, columnsize = 0, tokenize = ascii)
"""

STATEMENTS = [
    *_TABLES.split(";"),
    *_tallies("call_tallies", "calls", CALL_KEYS, CALL_SUMS, "cohort"),
    *_tallies("use_tallies", "uses", USE_KEYS, USE_SUMS, "cohort, outcome"),
]
