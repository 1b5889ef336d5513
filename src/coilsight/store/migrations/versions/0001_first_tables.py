"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "alarms",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("line", sa.Text(), nullable=False),
        sa.Column("coil_key", sa.Text()),
        sa.Column("raised_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("kind", sa.Text()),
        sa.Column("action", sa.Text()),
        sa.Column("cleared_at", sa.DateTime(timezone=True)),
        sa.Column("acknowledged_at", sa.DateTime(timezone=True)),
        sa.Column("acknowledged_by", sa.Text()),
        sa.Column("details", sa.JSON(), nullable=False),
        sa.Column("picture", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_alarms_coil_key", "alarms", ["coil_key"])
    op.create_index("ix_alarms_raised_at", "alarms", ["raised_at"])
    op.create_table(
        "coils",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("coil", sa.Text(), nullable=False),
        sa.Column("line", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("ended_at", sa.DateTime(timezone=True)),
        sa.Column("length_m", sa.Double()),
        sa.Column("width_mm", sa.Double()),
        sa.Column("sides", sa.Text()),
        sa.Column("coverage", sa.Double()),
        sa.Column("thickness_mm", sa.Double()),
        sa.Column("weight_t", sa.Double()),
        sa.Column("grade", sa.Text()),
        sa.Column("defects", sa.BigInteger(), nullable=False),
        sa.Column("classes", sa.JSON(), nullable=False),
        sa.Column("status", sa.Text()),
        sa.Column("rolls", sa.JSON(), nullable=False),
        sa.Column("fingerprint", sa.Text()),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("ix_coils_coil", "coils", ["coil"])
    op.create_index("ix_coils_fingerprint", "coils", ["fingerprint"])
    op.create_index("ix_coils_started_at", "coils", ["started_at"])
    op.create_index("ix_coils_status", "coils", ["status"])
    op.create_table(
        "documents",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("about", sa.JSON(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "outbox",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("line", sa.Text(), nullable=False),
        sa.Column("topic", sa.Text(), nullable=False),
        sa.Column("payload", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("number"),
        sa.UniqueConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "defect_blocks",
        sa.Column("coil_key", sa.Text(), nullable=False),
        sa.Column("first", sa.BigInteger(), nullable=False),
        sa.Column("last", sa.BigInteger(), nullable=False),
        sa.Column("core", sa.LargeBinary(), nullable=False),
        sa.Column("rest", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["coil_key"], ["coils.key"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("coil_key", "first"),
    )
    op.create_table(
        "gaps",
        sa.Column("coil_key", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("side", sa.Text()),
        sa.Column("from_row", sa.BigInteger()),
        sa.Column("to_row", sa.BigInteger()),
        sa.Column("from_m", sa.Double()),
        sa.Column("to_m", sa.Double()),
        sa.Column("reason", sa.Text()),
        sa.ForeignKeyConstraint(["coil_key"], ["coils.key"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("coil_key", "digest"),
    )
    op.create_table(
        "labels",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("coil_key", sa.Text(), nullable=False),
        sa.Column("defect", sa.BigInteger(), nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("label", sa.Text()),
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["coil_key"], ["coils.key"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_labels_defect", "labels", ["coil_key", "defect"])
    op.create_table(
        "model_switches",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("line", sa.Text(), nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("model", sa.Text()),
        sa.Column("person", sa.Text()),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["model"],
            ["documents.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "pictures",
        sa.Column("coil_key", sa.Text(), nullable=False),
        sa.Column("defect", sa.BigInteger(), nullable=False),
        sa.Column("picture", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["coil_key"], ["coils.key"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("coil_key", "defect"),
    )
    op.create_table(
        "verdicts",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("coil_key", sa.Text(), nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("risk", sa.Double()),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("findings", sa.JSON(), nullable=False),
        sa.Column("spec", sa.Text()),
        sa.Column("model", sa.Text()),
        sa.Column("person", sa.Text()),
        sa.ForeignKeyConstraint(["coil_key"], ["coils.key"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(
            ["model"],
            ["documents.id"],
        ),
        sa.ForeignKeyConstraint(
            ["spec"],
            ["documents.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_verdicts_coil_key", "verdicts", ["coil_key"])
