"""A one-node Trino with only the Iceberg connector."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from zipfile import ZipFile

import trino

from rig import manual
from rig.endpoint import Endpoint
from rig.engines.engine import Rows, Table
from rig.engines.sql import SqlEngine
from rig.java import JDK_17, JDK_25, java, write_properties
from rig.packages import Conda, Jars, Package
from rig.process import answers, free_port, loopback_url, running


class Trino(SqlEngine):
    def __init__(self, port: int, version: str, user: str | None = None) -> None:
        super().__init__()
        self._connection = trino.dbapi.connect(host="127.0.0.1", port=port, user=user or "interop")
        self._port = port
        self._version = version
        self._user = user

    def as_user(self, user: str) -> "Trino":
        """A session whose catalogs tell the gateway that `user` is asking."""
        return Trino(self._port, self._version, user)

    def sql(self, statement: str) -> Rows:
        try:
            return [tuple(row) for row in self._connection.cursor().execute(statement).fetchall()]
        except trino.exceptions.TrinoQueryError as error:
            # Trino's message leaves out the causes.
            failure = error.failure_info or {}
            while failure := failure.get("cause"):
                error.add_note(f"Caused by {failure['type']}: {failure.get('message')}")
            raise

    def attach(self, name: str, catalog: Endpoint) -> None:
        settings = manual.properties(manual.settings("Trino", name, catalog))
        settings |= manual.properties(manual.block(f"Trino {self._version}"))
        settings |= manual.properties(manual.storage_settings("Trino", name, catalog))
        if self._user:
            settings |= manual.properties(manual.block("Trino as its user"))
        connector = settings.pop("connector.name")
        pairs = ", ".join(f"\"{key}\" = '{value}'" for key, value in settings.items())
        self.sql(f"CREATE CATALOG {name} USING {connector} WITH ({pairs})")

    def partition_by(self, table: Table, column: str) -> None:
        self.alter(table, f"SET PROPERTIES partitioning = ARRAY['{column}']")

    def snapshot_ids(self, table: Table) -> list[int]:
        snapshots = replace(table, name=f'"{table.name}$snapshots"')
        return [row[0] for row in self.sql(f"SELECT snapshot_id FROM {self.name(snapshots)}")]

    def rename(self, table: Table, to: Table) -> None:
        self.alter(table, f"RENAME TO {self.name(to)}")


@dataclass(frozen=True)
class Release:
    version: str
    jdk: Conda
    packages: tuple[Package, ...]
    libraries: Path
    connector: Path
    arguments: tuple[str, ...]

    @contextmanager
    def start(self, folder: Path, files: Mapping[str, str] | None = None) -> Iterator[Trino]:
        """With the text of `files`, by their paths, the catalogs are those in etc/catalog."""
        for path, text in (files or {}).items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)
        dynamic = {"catalog.management": "dynamic", "catalog.store": "memory"}
        port = free_port()
        url = loopback_url(port)
        self._lay_out_plugin(folder / "plugin/iceberg")
        settings = {
            "node.environment": "interop",
            "node.bind-ip": "127.0.0.1",
            "node.internal-address": "127.0.0.1",
            "node.external-address": "127.0.0.1",
            "http-server.http.port": port,
            "discovery.uri": url,
            "plugin.dir": folder / "plugin",
            **({} if files else dynamic),
            "web-ui.enabled": "false",
            "shutdown.grace-period": "0s",
        }
        write_properties(folder / "config.properties", settings)
        options = (
            "-Dconfig=config.properties",
            "-Djdk.attach.allowAttachSelf=true",
            "-XX:+UseG1GC",
        )
        command = java(self.jdk, f"{self.libraries}/*", *options, *self.arguments)
        with running(command, folder, answers(f"{url}/v1/info", '"starting":false')):
            yield Trino(port, self.version)

    def _lay_out_plugin(self, plugin: Path) -> None:
        plugin.mkdir(parents=True)
        for jar in self.connector.iterdir():
            (plugin / jar.name).symlink_to(jar)
        # Trino's distribution names the plugin class in a jar that the library lacks.
        with ZipFile(plugin / "services.jar", "w") as services:
            entry = "META-INF/services/io.trino.spi.Plugin"
            services.writestr(entry, "io.trino.plugin.iceberg.IcebergPlugin")


def _from_maven(version: str) -> Release:
    server, connector = (
        Jars(name, (f"io.trino:{name}:{version}",), boms=(f"io.trino:trino-root:{version}",))
        for name in ("trino-main", "trino-iceberg")
    )
    launcher = str(Path(__file__).with_name("TrinoLauncher.java"))
    arguments = ("--add-modules=jdk.incubator.vector", launcher, version)
    packages = (JDK_25, server, connector)
    return Release(version, JDK_25, packages, server.folder, connector.folder, arguments)


def _from_conda(version: str) -> Release:
    package = Conda(f"trino-{version}", (f"trino-server={version}",))
    home = package.home / "opt/trino-server"
    main = ("io.trino.server.TrinoServer",)
    return Release(version, JDK_17, (JDK_17, package), home / "lib", home / "plugin/iceberg", main)


CURRENT = _from_maven("483")
OLDER = _from_conda("434")
