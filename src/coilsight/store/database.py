"""The connection to SQLite or PostgreSQL: settings, migrations and transactions."""

import json
import math
import secrets
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from datetime import datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from coilsight.errors import CoilsightError, InputError, require_extra
from coilsight.files import PathLike

DEFAULT_DATABASE = "coilsight.db"
REVISION = "0001"
"""The newest migration."""

_WAIT_S, _CLAIM_WAIT_S = 20, 1
_VACUUM_PAGES = 4096
_PRAGMAS = ("auto_vacuum = INCREMENTAL", "journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON")
_POSTGRES_TIMEOUTS = {
    "connect_timeout": 5,
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "options": "-c statement_timeout=60s -c tcp_keepalives_idle=10 -c tcp_keepalives_interval=2",
}
_MIGRATION_LOCK = 0x636F696C

Row = dict[str, Any]


class StoreError(CoilsightError):
    """The database cannot be reached, or cannot take more. The same call can be tried again."""


class NotFoundError(InputError):
    """The store has no such coil, defect, alarm or document."""


def new_id() -> str:
    """A key for a coil's passage. It needs no database, and later ones sort after earlier ones."""
    return f"{time.time_ns() // 1000:014x}{secrets.token_hex(3)}"


def plain(value: Any) -> Any:
    """`value` as strict JSON data: times in ISO 8601, and null for NaN and infinity."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds")
    if value is None or isinstance(value, str | int):
        return value
    return plain(value.tolist()) if hasattr(value, "tolist") else str(value)


def rows_of(connection: sa.Connection, query: sa.Executable) -> list[Row]:
    """A query's result as dictionaries."""
    return [dict(row) for row in connection.execute(query).mappings()]


class Database:
    """An engine with the current tables. Any thread may use it."""

    def __init__(self, where: PathLike, *, create: bool = True) -> None:
        url = _url(where)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.url = url.render_as_string(hide_password=False)
        """For another process to open the same database."""
        self.name = str(url.database if self.is_sqlite else url.set(query={}))
        """For messages; it holds no password."""
        if self.is_sqlite and not Path(self.name).exists():
            if not create:
                raise InputError(f"there is no store at {self.name}; name one with --database")
            Path(self.name).parent.mkdir(parents=True, exist_ok=True)
        timeouts = {name: value for name, value in _POSTGRES_TIMEOUTS.items() if name not in url.query}
        self.engine = sa.create_engine(
            url,
            connect_args={"timeout": _WAIT_S, "isolation_level": None} if self.is_sqlite else timeouts,
            pool_pre_ping=not self.is_sqlite,
            max_overflow=40,
            json_serializer=lambda value: json.dumps(plain(value)),
        )
        # SQLite lets waiting writers poll; a lock makes those of this process take turns at once.
        self._turn: AbstractContextManager[Any] = threading.Lock() if self.is_sqlite else nullcontext()
        if self.is_sqlite:
            sa.event.listen(self.engine, "connect", _configure_sqlite)
        self._file: tuple[int, int] | None = None
        try:
            self._migrate()
            self._file = _identity(self.name) if self.is_sqlite else None
        except CoilsightError:
            self.close()
            raise

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """A connection for queries."""
        self._check_file()
        try:
            with self.engine.connect() as connection:
                yield connection
        except (sa.exc.IntegrityError, sa.exc.DataError) as error:  # Trying again would not help.
            raise InputError(f"the store {self.name} refused a write: {_cause(error)}") from error
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, sqlite3.Error) as error:
            raise StoreError(f"the store {self.name} failed: {_cause(error)}") from error

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """One transaction, which is on disk when the block ends."""
        with self._turn, self.reading() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            connection.commit()

    def insert(self, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
        """An insert that can be told what to do on a conflict."""
        return sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)

    @contextmanager
    def claim(self, line: str) -> Iterator[None]:
        """Be the only process that runs a line on this store: a second would take its coil for an interrupted one.

        The lock is the database's own, so it ends with the process, however that dies.
        """
        number = zlib.crc32(line.encode())
        with ExitStack() as stack:
            try:
                if self.is_sqlite:
                    lock = sqlite3.connect(
                        f"{self.name}-{number:08x}.lock", _CLAIM_WAIT_S, check_same_thread=False
                    )
                    stack.enter_context(closing(lock)).execute("BEGIN EXCLUSIVE")
                else:
                    connection = self.engine.connect()
                    stack.callback(connection.close)
                    stack.callback(connection.invalidate)  # Back in the pool it would keep the lock.
                    connection.exec_driver_sql(f"SET lock_timeout = '{_CLAIM_WAIT_S}s'")
                    connection.execute(sa.select(sa.func.pg_advisory_lock(sa.literal(number, sa.BigInteger))))
                    connection.commit()
            except (sqlite3.OperationalError, sa.exc.OperationalError) as error:
                raise InputError(
                    f"cannot claim the line '{line}' in {self.name} ({_cause(error)}); "
                    "if another station runs it, stop that one or give this line another name"
                ) from error
            yield

    def release_space(self) -> None:
        """Give SQLite's free pages back to the disk, in steps that let a line write. PostgreSQL reuses its own."""
        if self.is_sqlite:
            with self.reading() as connection:
                driver: Any = connection.connection.driver_connection
                for _ in range(
                    0, connection.exec_driver_sql("PRAGMA freelist_count").scalar_one(), _VACUUM_PAGES
                ):
                    driver.executescript(f"PRAGMA incremental_vacuum({_VACUUM_PAGES})")
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def _check_file(self) -> None:
        """SQLite would go on writing to a file that was deleted or moved, or start an empty one in its place."""
        if self._file and (found := _identity(self.name)) != self._file:
            self.engine.dispose()
            if found is None:
                raise StoreError(
                    f"the store {self.name} is gone; put the file back, or restart to begin a new one"
                )
            self._file = found

    def _migrate(self) -> None:
        with self.reading() as connection:
            known = sa.inspect(connection).has_table("coilsight_version")
            found = connection.scalar(sa.text("SELECT version_num FROM coilsight_version")) if known else None
        if found == REVISION:
            return
        if found is not None and found > REVISION:
            raise InputError(f"the store {self.name} was written by a newer version; upgrade coilsight")
        from alembic import command
        from alembic.config import Config

        with self.writing() as connection:
            if not self.is_sqlite:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", "coilsight.store:migrations")
            command.upgrade(config, "head")


def _cause(error: Exception) -> str:
    """The driver's first line, without the statement and its values."""
    return str(getattr(error, "orig", error)).strip().partition("\n")[0]


def _identity(path: str) -> tuple[int, int] | None:
    try:
        found = Path(path).stat()
    except OSError:
        return None
    return found.st_dev, found.st_ino


def _configure_sqlite(connection: Any, record: Any) -> None:
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _url(where: PathLike) -> sa.URL:
    """The URL for a file name, `sqlite:///file` or `postgresql://...`."""
    wanted = "give a file, sqlite:///FILE or postgresql://USER@HOST/NAME"
    try:
        url = sa.make_url(str(where)) if "://" in str(where) else sa.URL.create("sqlite", database=str(where))
    except (sa.exc.ArgumentError, ValueError) as error:
        raise InputError(f"the database URL cannot be read; {wanted}") from error
    if url.get_backend_name() in ("postgres", "postgresql"):
        require_extra("psycopg", "postgres", "A store in PostgreSQL")
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise InputError(f"{url.set(query={})} cannot be a store; {wanted}")
    return url.set(drivername="sqlite", database=str(Path(str(url.database)).expanduser()))
