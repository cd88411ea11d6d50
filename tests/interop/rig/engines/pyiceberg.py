"""PyIceberg, in the suite's own process."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import fsspec.config
import pyarrow
import pyiceberg.table
import yaml
from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.types import StringType

from rig import manual
from rig.endpoint import Endpoint
from rig.engines.engine import Engine, Rows, Table

COLUMNS = pyarrow.schema([("id", pyarrow.int64()), ("item", pyarrow.string())])


def _arrow(rows: Rows, columns: pyarrow.Schema) -> pyarrow.Table:
    records = [dict(zip(columns.names, row, strict=True)) for row in rows]
    return pyarrow.Table.from_pylist(records, columns)


def _rows(data: pyarrow.Table) -> Rows:
    return sorted(tuple(record.values()) for record in data.to_pylist())


def _identifier(table: Table) -> tuple[str, str]:
    return table.namespace, table.name


class PyIceberg(Engine):
    def __init__(self) -> None:
        super().__init__()
        self._catalogs: dict[str, Catalog] = {}

    def attach(self, name: str, catalog: Endpoint) -> None:
        settings = yaml.safe_load(manual.settings("PyIceberg", name, catalog))["catalog"][name]
        settings |= yaml.safe_load(manual.storage_settings("PyIceberg", name, catalog)) or {}
        if catalog.token:
            settings |= yaml.safe_load(manual.settings("PyIceberg as a person", name, catalog))
        self._catalogs[name] = load_catalog(name, **settings)

    def adopt(self, name: str, catalog: Endpoint) -> None:
        super().adopt(name, catalog)
        self._catalogs[name] = load_catalog(name)

    def client(self, catalog: Endpoint) -> Catalog:
        return self._catalogs[self.catalog_name(catalog)]

    def load(self, table: Table) -> pyiceberg.table.Table:
        return self.client(table.catalog).load_table(_identifier(table))

    def namespaces(self, catalog: Endpoint) -> list[str]:
        return [levels[0] for levels in self.client(catalog).list_namespaces()]

    def tables(self, catalog: Endpoint, namespace: str) -> list[str]:
        return [levels[-1] for levels in self.client(catalog).list_tables(namespace)]

    def create_empty(self, table: Table) -> None:
        self.client(table.catalog).create_table(_identifier(table), COLUMNS)

    def create(self, table: Table, rows: Rows) -> None:
        client = self.client(table.catalog)
        with client.create_table_transaction(_identifier(table), COLUMNS) as creation:
            creation.append(_arrow(rows, COLUMNS))

    def insert(self, table: Table, rows: Rows) -> None:
        loaded = self.load(table)
        loaded.append(_arrow(rows, loaded.schema().as_arrow()))

    def merge(self, table: Table, rows: Rows) -> None:
        self.load(table).upsert(_arrow(rows, COLUMNS), join_cols=["id"])

    def read(self, table: Table, version: int | str | None = None) -> Rows:
        loaded = self.load(table)
        if isinstance(version, str):
            version = loaded.refs()[version].snapshot_id
        return _rows(loaded.scan(snapshot_id=version).to_arrow())

    def join(self, left: Table, right: Table) -> Rows:
        first, second = (self.load(table).scan().to_arrow() for table in (left, right))
        return _rows(first.join(second, "id", join_type="inner", right_suffix="_right"))

    def add_column(self, table: Table, column: str) -> None:
        self.load(table).update_schema().add_column(column, StringType()).commit()

    def rename_column(self, table: Table, old: str, new: str) -> None:
        self.load(table).update_schema().rename_column(old, new).commit()

    def partition_by(self, table: Table, column: str) -> None:
        self.load(table).update_spec().add_identity(column).commit()

    def snapshot_ids(self, table: Table) -> list[int]:
        return list(self.load(table).inspect.snapshots()["snapshot_id"].to_pylist())

    def insert_on_new_branch(self, table: Table, branch: str, rows: Rows) -> None:
        loaded = self.load(table)
        loaded.manage_snapshots().create_branch(loaded.refs()["main"].snapshot_id, branch).commit()
        loaded.append(_arrow(rows, COLUMNS), branch=branch)

    def has_view(self, view: Table) -> bool:
        return _identifier(view) in self.client(view.catalog).list_views(view.namespace)

    def rename(self, table: Table, to: Table) -> None:
        self.client(table.catalog).rename_table(_identifier(table), _identifier(to))

    def drop(self, table: Table) -> None:
        self.client(table.catalog).drop_table(_identifier(table))


@contextmanager
def start(_folder: Path) -> Iterator[PyIceberg]:
    # fsspec may have read the process's own environment already.
    environment = manual.properties(manual.block("The environment for signing"))
    fsspec.config.set_conf_env(fsspec.config.conf, environment)
    yield PyIceberg()
