"""The store, in its parts."""

from typing import Self

from coilsight.files import PathLike
from coilsight.store.alarms import Alarms
from coilsight.store.coils import Coils
from coilsight.store.database import DEFAULT_DATABASE, Database
from coilsight.store.defects import Defects
from coilsight.store.documents import Documents
from coilsight.store.outbox import Outbox


class Store:
    """Coils, defects, alarms, verdicts, labels and models in a SQLite file or a PostgreSQL database.

    Opening it creates or migrates the tables. Any thread may call it. Each write is one transaction that is on
    disk when the call returns; `StoreError` means that the database is lost or full, and the call can be repeated.

    >>> with Store("line.db") as store:
    ...     held = store.coils.search(verdict="hold")
    ...     defects = store.defects.table(held[0]["key"])
    """

    def __init__(self, database: PathLike = DEFAULT_DATABASE, *, create: bool = True) -> None:
        self.database = Database(database, create=create)
        self.outbox = Outbox(self.database)
        self.coils = Coils(self.database, self.outbox)
        self.defects = Defects(self.database)
        self.alarms = Alarms(self.database, self.outbox)
        self.documents = Documents(self.database)

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()
