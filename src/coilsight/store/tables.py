"""The store's tables. A change here needs a migration in `migrations/versions`."""

import math
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)


class Words(TypeDecorator[str]):
    """Text, less what one of the databases would refuse: NUL and halves of surrogate pairs."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\0", "\ufffd").encode(errors="replace").decode()


class Moment(TypeDecorator[datetime]):
    """A time, given as a datetime, in ISO 8601 or as seconds since 1970, and read back in UTC."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> datetime | None:
        if isinstance(value, int | float):
            return datetime.fromtimestamp(value, UTC)
        return value and (datetime.fromisoformat(value) if isinstance(value, str) else value).astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class Number(TypeDecorator[float]):
    """A number that is empty, in either database, where it is not finite."""

    impl = Double
    cache_ok = True

    def process_bind_param(self, value: float | None, dialect: Dialect) -> float | None:
        return float(value) if value is not None and math.isfinite(value) else None


def _of_coil(primary_key: bool = False) -> Column[str]:
    owner = ForeignKey("coils.key", ondelete="CASCADE")
    return Column("coil_key", Words, owner, nullable=False, primary_key=primary_key)


metadata = MetaData()

coils = Table(
    "coils",
    metadata,
    Column("key", Words, primary_key=True),  # One passage: a coil that runs twice has two rows
    Column("coil", Words, nullable=False, index=True),
    Column("line", Words, nullable=False),
    Column("state", Words, nullable=False),  # running, finished, interrupted or imported
    Column("started_at", Moment, nullable=False, index=True),
    Column("ended_at", Moment),
    Column("length_m", Number),
    Column("width_mm", Number),
    Column("sides", Words),
    Column("coverage", Number),
    Column("thickness_mm", Number),
    Column("weight_t", Number),
    Column("grade", Words),
    Column("defects", BigInteger, nullable=False),
    Column("classes", JSON, nullable=False),  # Defects by class
    Column("status", Words, index=True),  # The latest verdict, a person's included
    Column("rolls", JSON, nullable=False),
    Column("fingerprint", Words, index=True),  # Of imported tables, to import each only once
)

blocks = Table(
    "defect_blocks",
    metadata,
    _of_coil(primary_key=True),
    Column("first", BigInteger, primary_key=True),  # The lowest and highest `defect` number
    Column("last", BigInteger, nullable=False),
    Column("core", LargeBinary, nullable=False),  # Arrow stream: place, size, class and confidence
    Column("rest", LargeBinary, nullable=False),  # Arrow stream: probabilities, features and the like
)

pictures = Table(
    "pictures",
    metadata,
    _of_coil(primary_key=True),
    Column("defect", BigInteger, primary_key=True),
    Column("picture", LargeBinary, nullable=False),
)

gaps = Table(
    "gaps",
    metadata,
    _of_coil(primary_key=True),
    Column("digest", Words, primary_key=True),  # Of the rest, so that a repeated write adds nothing
    Column("side", Words),
    Column("from_row", BigInteger),
    Column("to_row", BigInteger),
    Column("from_m", Number),
    Column("to_m", Number),
    Column("reason", Words),
)

documents = Table(
    "documents",
    metadata,
    Column("id", Words, primary_key=True),  # A digest of the content
    Column("kind", Words, nullable=False),  # spec or model
    Column("name", Words, nullable=False),
    Column("time", Moment, nullable=False),
    Column("about", JSON, nullable=False),
    Column("content", LargeBinary, nullable=False),
)

verdicts = Table(
    "verdicts",
    metadata,
    Column("id", Integer, primary_key=True),
    _of_coil(),
    Column("time", Moment, nullable=False),
    Column("verdict", Words, nullable=False),
    Column("risk", Number),
    Column("reason", Words, nullable=False),
    Column("findings", JSON, nullable=False),
    Column("spec", Words, ForeignKey("documents.id")),
    Column("model", Words, ForeignKey("documents.id")),
    Column("person", Words),  # Set on an override
    Index("ix_verdicts_coil_key", "coil_key"),
)

labels = Table(
    "labels",
    metadata,
    Column("id", Integer, primary_key=True),
    _of_coil(),
    Column("defect", BigInteger, nullable=False),
    Column("time", Moment, nullable=False),
    Column("label", Words),  # Empty where a label was taken back
    Column("person", Words, nullable=False),
    Column("reason", Words, nullable=False),
    Index("ix_labels_defect", "coil_key", "defect"),
)

alarms = Table(
    "alarms",
    metadata,
    Column("id", Words, primary_key=True),
    Column("line", Words, nullable=False),
    Column("coil_key", Words, index=True),  # No foreign key: an alarm is kept even if its coil was not
    Column("raised_at", Moment, nullable=False, index=True),
    Column("kind", Words),
    Column("action", Words),
    Column("cleared_at", Moment),
    Column("acknowledged_at", Moment),
    Column("acknowledged_by", Words),
    Column("details", JSON, nullable=False),
    Column("picture", LargeBinary),
)

switches = Table(
    "model_switches",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("line", Words, nullable=False),
    Column("time", Moment, nullable=False),
    Column("model", Words, ForeignKey("documents.id")),
    Column("person", Words),  # Empty where the line's file named the model
    Column("reason", Words, nullable=False),
)

outbox = Table(
    "outbox",
    metadata,
    Column("number", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("id", Words, nullable=False, unique=True),
    Column("line", Words, nullable=False),
    Column("topic", Words, nullable=False),
    Column("payload", JSON, nullable=False),
    sqlite_autoincrement=True,
)
