"""What the suite asks of every engine. Tables start with the columns `id` and `item`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self
from uuid import uuid4

from rig.endpoint import Endpoint

Row = tuple[Any, ...]
Rows = Sequence[Row]


@dataclass(frozen=True)
class Table:
    catalog: Endpoint
    namespace: str
    name: str

    def sibling(self) -> Self:
        """An unused name in the same namespace."""
        return replace(self, name=f"t_{uuid4().hex[:12]}")


class Engine(ABC):
    def __init__(self) -> None:
        self._catalog_names: dict[Endpoint, str] = {}

    def catalog_name(self, catalog: Endpoint) -> str:
        """What the engine calls `catalog`, which is attached on first use."""
        if catalog not in self._catalog_names:
            name = f"c_{uuid4().hex[:12]}"
            self.attach(name, catalog)
            self._catalog_names[catalog] = name
        return self._catalog_names[catalog]

    def adopt(self, name: str, catalog: Endpoint) -> None:
        """Takes `catalog` as one that the engine has been given already, under `name`."""
        self._catalog_names[catalog] = name

    @abstractmethod
    def attach(self, name: str, catalog: Endpoint) -> None: ...

    @abstractmethod
    def namespaces(self, catalog: Endpoint) -> list[str]: ...

    @abstractmethod
    def tables(self, catalog: Endpoint, namespace: str) -> list[str]: ...

    @abstractmethod
    def create(self, table: Table, rows: Rows) -> None:
        """Creates the table together with its rows, as CREATE TABLE AS does."""

    @abstractmethod
    def insert(self, table: Table, rows: Rows) -> None: ...

    @abstractmethod
    def merge(self, table: Table, rows: Rows) -> None:
        """Updates the rows whose `id` exists and inserts the others."""

    @abstractmethod
    def read(self, table: Table, version: int | str | None = None) -> Rows:
        """The sorted rows, now or at a snapshot id or branch."""

    @abstractmethod
    def join(self, left: Table, right: Table) -> Rows:
        """For each `id` in both tables, that id and the two items."""

    @abstractmethod
    def add_column(self, table: Table, column: str) -> None:
        """Adds a column of strings."""

    @abstractmethod
    def rename_column(self, table: Table, old: str, new: str) -> None: ...

    @abstractmethod
    def partition_by(self, table: Table, column: str) -> None: ...

    @abstractmethod
    def snapshot_ids(self, table: Table) -> list[int]:
        """Read from the engine's metadata table of snapshots."""

    @abstractmethod
    def rename(self, table: Table, to: Table) -> None: ...

    @abstractmethod
    def drop(self, table: Table) -> None: ...
