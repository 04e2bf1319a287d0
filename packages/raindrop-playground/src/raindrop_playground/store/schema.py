"""The SQLite file: how it is made, recognised and brought up to date."""

import os
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from raindrop_playground.store import Busy, StoreError

APPLICATION_ID = 0x52447270  # "RDrp"

# Append only: the file's `user_version` counts the steps that it has had.
MIGRATIONS = [
    """
    CREATE TABLE pieces (key INTEGER PRIMARY KEY, digest TEXT NOT NULL UNIQUE, data BLOB NOT NULL);
    CREATE TABLE lists (key INTEGER PRIMARY KEY, digest TEXT NOT NULL UNIQUE, pieces TEXT NOT NULL);
    CREATE TABLE traces (id TEXT PRIMARY KEY, start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL) WITHOUT ROWID;
    CREATE INDEX traces_by_time ON traces (start_ns, id);
    CREATE TABLE spans (
        key INTEGER PRIMARY KEY AUTOINCREMENT, trace_id TEXT NOT NULL, id TEXT NOT NULL, parent_id TEXT,
        name TEXT NOT NULL, start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL, client INTEGER NOT NULL, error TEXT,
        tools INTEGER REFERENCES lists, other_tools INTEGER REFERENCES lists, body_tools INTEGER REFERENCES lists,
        body_gap INTEGER, attributes TEXT NOT NULL, body BLOB,
        UNIQUE (trace_id, id)
    );
    CREATE TABLE offers (
        offer INTEGER PRIMARY KEY, digest TEXT, capture TEXT, source TEXT, unknown TEXT, withheld TEXT, choice TEXT,
        answered INTEGER NOT NULL
    );
    CREATE INDEX offers_by_digest ON offers (digest, choice);
    CREATE TABLE calls (
        span INTEGER PRIMARY KEY REFERENCES spans, offer INTEGER NOT NULL REFERENCES offers, id TEXT NOT NULL,
        trace_id TEXT NOT NULL, start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL, error TEXT, called TEXT,
        input_tokens INTEGER, output_tokens INTEGER, provider TEXT, model TEXT, user TEXT, conversation TEXT,
        event TEXT, run TEXT, replay_of TEXT, outcome TEXT, response_id TEXT
    );
    CREATE INDEX calls_by_time ON calls (start_ns, id);
    CREATE INDEX calls_by_id ON calls (id);
    CREATE INDEX calls_by_offer ON calls (offer, replay_of, start_ns);
    CREATE INDEX calls_by_trace ON calls (trace_id);
    CREATE INDEX calls_by_run ON calls (run, start_ns, id) WHERE run IS NOT NULL;
    CREATE INDEX calls_by_source ON calls (replay_of) WHERE replay_of IS NOT NULL;
    CREATE TABLE uses (
        name TEXT NOT NULL, status TEXT NOT NULL, offer INTEGER NOT NULL, span INTEGER NOT NULL REFERENCES calls,
        times INTEGER NOT NULL, PRIMARY KEY (name, status, offer, span)
    ) WITHOUT ROWID
    """,
]


@contextmanager
def connect(path: Path, *, create: bool = False, patience: float = 30) -> Iterator[sqlite3.Connection]:
    try:
        if create and not path.exists():
            create_file(path)
        # Reading leaves no file behind: a store that is not there yet is an empty one.
        there = create or (path.exists() and path.stat().st_size)
        # Even a reader makes journal files, unless it is told that nobody is writing.
        frozen = is_read_only(path) and not os.path.exists(f"{path.resolve()}-wal")
        target = f"{path.as_uri()}?{'mode=ro&immutable=1' if frozen else 'mode=rw'}" if there else ":memory:"
        with closing(sqlite3.connect(target, timeout=patience, isolation_level=None, uri=True)) as db:
            if _version(db, path) < len(MIGRATIONS):
                _migrate(db, path)
            db.execute("PRAGMA synchronous = NORMAL")
            yield db
    except (sqlite3.DatabaseError, OSError) as error:
        if type(error) not in (sqlite3.DatabaseError, sqlite3.OperationalError) and not isinstance(error, OSError):
            raise  # about one span, not about the store
        busy = getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
        cause = "it is a directory" if path.is_dir() else getattr(error, "strerror", None) or error
        raise (Busy if busy else StoreError)(f"cannot use the store {path}: {cause}") from error


def is_read_only(path: Path) -> bool:
    return os.path.isfile(path) and not (os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK))


def create_file(path: Path) -> None:
    """Prompts are private: the file is its owner's alone, as are the journals that SQLite models on it."""
    folder = path.parent
    if not folder.is_dir() or folder.name == ".raindrop":
        folder.mkdir(0o700, parents=True, exist_ok=True)
        ours = "*" if folder.name == ".raindrop" else "/.gitignore\n/" + re.sub(r"([*?[\\])", r"\\\1", path.name) + "*"
        with suppress(FileExistsError), (folder / ".gitignore").open("x", encoding="utf-8") as ignore:
            ignore.write(ours + "\n")
    with suppress(FileExistsError):
        os.close(os.open(path.resolve(), os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


def _version(db: sqlite3.Connection, path: Path) -> int:
    """How many migrations the file has had; 0 if it is empty."""
    application, found, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and application != APPLICATION_ID:
        raise StoreError(f"{path} is another program's SQLite database, not a raindrop store")
    if found > len(MIGRATIONS):
        raise StoreError(
            f"{path} was written by a newer raindrop-playground (schema {found}; this one reads up to "
            f"{len(MIGRATIONS)}): upgrade, or name another store"
        )
    return int(found)


def _migrate(db: sqlite3.Connection, path: Path) -> None:
    for last in [False] * 100 + [True]:
        try:  # SQLite does not wait for the lock that this needs
            db.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            if last or error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            time.sleep(0.02)
    with db:
        db.execute("BEGIN IMMEDIATE")
        for step in MIGRATIONS[_version(db, path) :]:  # another process may have got here first
            for statement in step.split(";"):
                db.execute(statement)
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
