"""The schema of the log database, and connection setup."""

import os
from typing import TYPE_CHECKING

from shannon_cli.system import paths

if TYPE_CHECKING:
    from sqlite3 import Connection

SCHEMA_VERSION = 1

# Statements are separated by blank lines.
_SCHEMA = """
CREATE TABLE requests (
    id INTEGER PRIMARY KEY,
    server TEXT NOT NULL,
    model TEXT NOT NULL,
    status TEXT NOT NULL,
    usage TEXT,
    cost REAL
);

CREATE TABLE totals (
    minute INTEGER NOT NULL,
    server TEXT NOT NULL,
    model TEXT NOT NULL,
    requests INTEGER NOT NULL,
    prompt_tokens INTEGER NOT NULL,
    total_tokens INTEGER NOT NULL,
    requests_with_cost INTEGER NOT NULL,
    tokens_with_cost INTEGER NOT NULL,
    cost REAL NOT NULL,
    budget_tokens INTEGER NOT NULL,
    cut_replies INTEGER NOT NULL,
    whole_replies INTEGER NOT NULL,
    beyond_prompts INTEGER NOT NULL,
    most_beyond_prompt INTEGER NOT NULL,
    PRIMARY KEY (minute, server, model)
) WITHOUT ROWID;

CREATE TABLE reservations (
    id INTEGER PRIMARY KEY,
    server TEXT NOT NULL,
    prompt_tokens INTEGER NOT NULL,
    expires REAL NOT NULL
);

CREATE TABLE texts (
    id INTEGER PRIMARY KEY,
    request_id INTEGER NOT NULL,
    request_hash BLOB NOT NULL,
    time REAL NOT NULL,
    size INTEGER NOT NULL,
    terminal TEXT,
    reply TEXT NOT NULL,
    prompt TEXT,
    UNIQUE (request_id, request_hash)
);

CREATE INDEX texts_by_hash ON texts (request_hash);

CREATE INDEX texts_by_time ON texts (time);

CREATE INDEX texts_by_terminal ON texts (terminal) WHERE terminal IS NOT NULL;

CREATE TABLE text_size (bytes INTEGER NOT NULL);

INSERT INTO text_size VALUES (0);

CREATE TRIGGER text_added AFTER INSERT ON texts
BEGIN UPDATE text_size SET bytes = bytes + new.size; END;

CREATE TRIGGER text_removed AFTER DELETE ON texts
BEGIN UPDATE text_size SET bytes = bytes - old.size; END;
"""


def get_database_path() -> str:
    return os.path.join(paths.get_state_directory(), "log.sqlite")


def has_database_file() -> bool:
    return os.path.exists(get_database_path())


def open_database(timeout: float) -> "Connection":
    """Open or create the database. A statement waits up to `timeout` seconds for a lock."""
    import sqlite3

    path = get_database_path()
    if not os.path.isabs(path):
        raise OSError("cannot determine the home directory")
    if not has_database_file():
        paths.make_private_directory(paths.get_state_directory())
        paths.create_private_file(path)  # the -wal and -shm files inherit its mode
    connection = sqlite3.connect(path, timeout, isolation_level=None, check_same_thread=False)
    try:
        if _get_schema_version(connection) == 0:
            _create_tables(connection)
        if (version := _get_schema_version(connection)) > SCHEMA_VERSION:
            raise OSError(f"schema version {version} was written by a newer shannon")
        # With write-ahead logging, NORMAL cannot corrupt the database and skips fsync on commit.
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute("PRAGMA recursive_triggers = ON")  # so that REPLACE fires text_removed
    except BaseException:
        connection.close()
        raise
    return connection


def open_empty_database() -> "Connection":
    """Return an in-memory database, to query a missing log without creating its file."""
    import sqlite3

    connection = sqlite3.connect(":memory:", isolation_level=None)
    _create_tables(connection)
    return connection


def is_busy_error(error: Exception) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")


def describe_error(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def _get_schema_version(connection: "Connection") -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _create_tables(connection: "Connection") -> None:
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = NORMAL")
    connection.execute("BEGIN IMMEDIATE")
    if _get_schema_version(connection) == 0:  # another process may have created the tables
        for statement in _SCHEMA.split("\n\n"):
            connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")
    connection.execute("COMMIT")
