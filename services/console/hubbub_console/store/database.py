"""The console's SQLite file."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import structlog

from hubbub_console.store import search
from hubbub_core.errors import SettingsError

_FIRST_VERSION = 2  # no earlier one was released
VERSION = 3
_APPLICATION_ID = int.from_bytes(b"HbCo")
_WAIT_FOR_LOCK_S = 5
_FAULT_SHOWN_FOR_S = 10
_REMIND_EVERY_S = 60
_FEW_ROWS = 3_000
_NEW_RETENTION = "UPDATE retention SET alarms_days = 365, notes_days = 180, audit_days = 730;"

log = structlog.get_logger()


class Database:
    """For any number of threads. Once a transaction has returned, it survives `kill -9` and a power cut.

    If the file is locked, damaged, full or deleted, a call logs the cause and raises sqlite3.OperationalError.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._local, self._writing = path, threading.local(), threading.Lock()
        self.changes = 0  # pages watch this
        self._fault: tuple[str, float] | None = None
        self._logged_s: dict[str, float] = {}
        try:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            if not path.exists():
                path.touch(0o600)
            self._inode = path.stat().st_ino
            self._prepare()
        except (OSError, sqlite3.Error) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise SettingsError(f"{path}: cannot open the console's database: {cause}") from None

    @property
    def fault(self) -> str | None:
        """Why it has failed in the last few seconds."""
        cause, since_s = self._fault or (None, 0)
        return cause if time.monotonic() - since_s < _FAULT_SHOWN_FOR_S else None

    def read(self, query: str, *values: object) -> list[sqlite3.Row]:
        with self._telling_faults():
            return self._connection.execute(query, values).fetchall()

    def first(self, query: str, *values: object) -> sqlite3.Row | None:
        return next(iter(self.read(query, *values)), None)

    def write(self, statement: str, *values: object) -> int:
        """How many rows it changed."""
        with self.transaction():
            return self._connection.execute(statement, values).rowcount

    def is_among(self, outer_column: str, table: str, column: str, where: search.Conditions) -> str:
        """A condition that takes the values of `where`. SQLite cannot tell which of its two forms is the quick one."""
        if self.first(f"SELECT 1 FROM {table} WHERE {where} LIMIT 1 OFFSET {_FEW_ROWS}", *where.values):
            return f"EXISTS (SELECT 1 FROM {table} WHERE {column} = {outer_column} AND +({where}))"
        return f"{outer_column} IN (SELECT {column} FROM {table} WHERE {where})"

    @contextmanager
    def transaction(self, *, is_news: bool = False) -> Iterator[None]:
        """One inside another joins it."""
        with self._telling_faults():
            connection, local = self._connection, self._local
            if connection.in_transaction:
                local.is_news |= is_news
                yield
                return
            local.is_news, local.after_commit = is_news, []
            self._require_same_file()
            if not self._writing.acquire(timeout=2 * _WAIT_FOR_LOCK_S):
                raise sqlite3.OperationalError("database is locked")
            try:
                with connection:
                    connection.execute("BEGIN IMMEDIATE")
                    yield
                self.changes += local.is_news
            finally:
                self._writing.release()
        for effect in local.after_commit:
            effect()

    def after_commit(self, effect: Callable[[], object]) -> None:
        """For what the transaction does outside the database. If it is undone, that never happens."""
        self._local.after_commit.append(effect)

    @contextmanager
    def undone_if_it_fails(self) -> Iterator[None]:
        """A part of a transaction."""
        self._connection.execute("SAVEPOINT part")
        effect_count = len(self._local.after_commit)
        try:
            yield
        except Exception:
            del self._local.after_commit[effect_count:]
            if self._connection.in_transaction:
                self._connection.execute("ROLLBACK TO part")
            raise
        self._connection.execute("RELEASE part")

    def empty_journal(self) -> None:
        """What has been erased would otherwise stay in the write-ahead log. Call it outside a transaction."""
        self.read("PRAGMA wal_checkpoint(TRUNCATE)")

    def copies_from_upgrades(self) -> list[Path]:
        return [it for version in range(_FIRST_VERSION, VERSION) if (it := self._copy_of(version)).exists()]

    @property
    def _connection(self) -> sqlite3.Connection:
        if not hasattr(self._local, "connection"):
            self._require_same_file()
            connection = sqlite3.connect(self.path, timeout=_WAIT_FOR_LOCK_S, isolation_level=None)
            connection.row_factory = sqlite3.Row
            connection.create_function("searchable", -1, search.searchable, deterministic=True)
            connection.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")
            self._local.connection = connection
        found: sqlite3.Connection = self._local.connection
        return found

    def _require_same_file(self) -> None:
        """An open connection would go on writing to a deleted file, and all of that would be lost."""
        if not self.path.exists() or self.path.stat().st_ino != self._inode:
            raise sqlite3.OperationalError("its file has been deleted or replaced, so the console must be restarted")

    @contextmanager
    def _telling_faults(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if type(error) not in (sqlite3.OperationalError, sqlite3.DatabaseError):  # the latter is damage
                raise
            cause, now_s = str(error), time.monotonic()
            self._fault = (cause, now_s)
            if now_s - self._logged_s.get(cause, -_REMIND_EVERY_S) >= _REMIND_EVERY_S:
                self._logged_s[cause] = now_s
                log.error("the console cannot use its database", path=str(self.path), reason=cause)
            raise sqlite3.OperationalError(cause) from None

    def _prepare(self) -> None:
        connection = self._connection
        maker, version = (connection.execute(f"PRAGMA {it}").fetchone()[0] for it in ("application_id", "user_version"))
        if not connection.execute("SELECT 1 FROM sqlite_master").fetchall():
            connection.execute("PRAGMA journal_mode = WAL")
            schema = f"{_script('schema')} PRAGMA application_id = {_APPLICATION_ID};"
            self._upgrade(schema + _migrations(_FIRST_VERSION) + _NEW_RETENTION)
        elif maker != _APPLICATION_ID:
            raise SettingsError(f"{self.path}: a database, but not the console's")
        elif not _FIRST_VERSION <= version <= VERSION:
            raise SettingsError(f"{self.path}: schema version {version} needs a later release of Hubbub")
        elif version < VERSION:
            copy = self._keep_copy(version)
            log.warning("upgrading the console's database", from_version=version, to_version=VERSION, copy=str(copy))
            self._upgrade(_migrations(version))

    def _upgrade(self, script: str) -> None:
        with self._connection:  # whole or not at all
            self._connection.executescript(f"BEGIN IMMEDIATE; {script} PRAGMA user_version = {VERSION}")

    def _keep_copy(self, version: int) -> Path:
        """The earlier release can open it, if the upgrade has to be taken back."""
        copy = self._copy_of(version)
        unfinished = copy.with_name(f"{copy.name}.part")
        try:
            unfinished.unlink(missing_ok=True)
            unfinished.touch(0o600)
            with closing(sqlite3.connect(unfinished)) as target:
                self._connection.backup(target)
            return unfinished.replace(copy)
        except (OSError, sqlite3.Error) as error:
            raise SettingsError(f"{copy}: cannot keep a copy of the database before its upgrade: {error}") from None
        finally:
            unfinished.unlink(missing_ok=True)

    def _copy_of(self, version: int) -> Path:
        return self.path.with_name(f"{self.path.name}.version-{version}")


def _migrations(from_version: int) -> str:
    steps = "".join(_script(f"to_version_{version}") for version in range(from_version + 1, VERSION + 1))
    return steps.format(alarm_words=search.ALARM_WORDS, entry_words=search.ENTRY_WORDS)


def _script(name: str) -> str:
    return Path(__file__).with_name(f"{name}.sql").read_text()
