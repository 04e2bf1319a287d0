"""The SQLite file: how it is made, recognised and brought up to date."""

__lazy_modules__ = ["raindrop_playground.store.migration", "raindrop_playground.store.tables"]

import os
import re
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from raindrop_playground.store import Busy, StoreError
from raindrop_playground.store.migration import report, upgrade
from raindrop_playground.store.tables import STATEMENTS

APPLICATION_ID = 0x52447270  # "RDrp"
VERSION = 2

_copies: dict[Path, tuple[str, sqlite3.Connection]] = {}  # A database in memory lasts as long as a connection to it.
_copying = threading.Lock()


@contextmanager
def connect(path: Path, *, create: bool = False, patience: float | None = None) -> Iterator[sqlite3.Connection]:
    """`patience` is how many seconds to wait for another process's lock. Without it, a whole upgrade is waited for."""
    try:
        if create and not path.exists():
            create_file(path)
        with closing(open_database(_address(path, create), patience)) as db:
            version = _version(db, path)
            if version == 1 and is_read_only(path):
                with closing(open_database(_upgraded_copy(db, path), patience)) as copy:
                    copy.execute("PRAGMA query_only = TRUE")
                    yield copy
                return
            if version < VERSION:
                _bring_up_to_date(db, path, wait=patience is None and version > 0)
            db.execute("PRAGMA synchronous = NORMAL")
            yield db
    except (sqlite3.DatabaseError, OSError) as error:
        if type(error) not in (sqlite3.DatabaseError, sqlite3.OperationalError) and not isinstance(error, OSError):
            raise  # This is about one span, not about the store.
        cause = "it is a directory" if path.is_dir() else getattr(error, "strerror", None) or error
        raise (Busy if _is_busy(error) else StoreError)(f"cannot use the store {path}: {cause}") from error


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


def create_tables(db: sqlite3.Connection) -> None:
    for statement in STATEMENTS:
        db.execute(statement)


def _address(path: Path, create: bool) -> str:
    if not (create or (path.exists() and path.stat().st_size)):
        return ":memory:"  # Reading leaves no file behind: a store that is not there yet is an empty one.
    # Even a reader makes journal files, unless it is told that nobody is writing.
    frozen = is_read_only(path) and not os.path.exists(f"{path.resolve()}-wal")
    return f"{path.as_uri()}?{'mode=ro&immutable=1' if frozen else 'mode=rw'}"


def memory_address() -> str:
    return f"file:raindrop-{os.urandom(8).hex()}?mode=memory&cache=shared"


def open_database(address: str, patience: float | None) -> sqlite3.Connection:
    timeout = 30 if patience is None else patience
    # A server may go on reading an iterator of rows on another thread than the one that began it.
    return sqlite3.connect(address, timeout=timeout, isolation_level=None, uri=True, check_same_thread=False)


def _is_busy(error: Exception) -> bool:
    return bool(getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY)


def _version(db: sqlite3.Connection, path: Path) -> int:
    """0 if the file is empty."""
    application, found, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and application != APPLICATION_ID:
        raise StoreError(f"{path} is another program's SQLite database, not a raindrop store")
    if found > VERSION:
        raise StoreError(
            f"{path} was written by a newer raindrop-playground (schema {found}; this one reads up to "
            f"{VERSION}): upgrade, or name another store"
        )
    return int(found)


def _bring_up_to_date(db: sqlite3.Connection, path: Path, *, wait: bool) -> None:
    for last in [False] * 100 + [True]:
        try:  # SQLite does not wait for the lock that this needs.
            db.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            if last or not _is_busy(error):
                raise
            time.sleep(0.02)
    with db:
        if wait:
            _wait_for_lock(db, path)
        else:
            db.execute("BEGIN IMMEDIATE")
        version = _version(db, path)  # Another process may have got here first.
        if version == 0:
            create_tables(db)
        elif version == 1:
            upgrade(db, path)
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {VERSION}")
    if version == 1:
        with suppress(sqlite3.OperationalError):  # The old tables' space comes back only if there is room to work in.
            db.execute("VACUUM")
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _wait_for_lock(db: sqlite3.Connection, path: Path) -> None:
    """Begin a transaction, however long another process takes over its own. Short waits let Ctrl+C through."""
    (patience,) = db.execute("PRAGMA busy_timeout").fetchone()
    db.execute("PRAGMA busy_timeout = 1000")
    told = False
    while not db.in_transaction:
        try:
            db.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if not _is_busy(error):
                raise
            if not told:
                report(f"waiting for another process, which is upgrading or writing {path}")
            told = True
    db.execute(f"PRAGMA busy_timeout = {patience:d}")


def _upgraded_copy(db: sqlite3.Connection, path: Path) -> str:
    """The address of a copy in memory, made once, of an old store that cannot be written."""
    with _copying:
        if path not in _copies:
            address = memory_address()
            db.backup(copy := open_database(address, None))
            with copy:
                copy.execute("BEGIN")
                upgrade(copy, f"a copy in memory of {path}, which is read-only,")
            _copies[path] = address, copy
        return _copies[path][0]
