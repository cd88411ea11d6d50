"""Spark in local mode, with Iceberg's runtime."""

from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from rig import manual
from rig.endpoint import Endpoint
from rig.engines import spark_driver
from rig.engines.engine import Rows, Table
from rig.engines.sql import SqlEngine, values
from rig.java import JDK_17, SHORT_LIVED, java_home
from rig.packages import Jars, Wheels

# Spark reads this one only when it starts; a catalog can be added at any time.
EXTENSIONS = "spark.sql.extensions"


class Spark(SqlEngine):
    string_type = "string"

    def __init__(self, driver: ProcessPoolExecutor) -> None:
        super().__init__()
        self._driver = driver

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        return self._driver.submit(spark_driver.call, function, *arguments).result()

    def sql(self, statement: str) -> Rows:
        return list(self.call(spark_driver.sql, statement))

    def attach(self, name: str, catalog: Endpoint) -> None:
        settings = manual.properties(manual.settings("Spark", name, catalog))
        settings |= manual.properties(manual.storage_settings("Spark", name, catalog))
        del settings[EXTENSIONS]
        self.call(spark_driver.configure, settings)

    def partition_by(self, table: Table, column: str) -> None:
        self.alter(table, f"ADD PARTITION FIELD {column}")

    def snapshot_ids(self, table: Table) -> list[int]:
        return [row[0] for row in self.sql(f"SELECT snapshot_id FROM {self.name(table)}.snapshots")]

    def insert_on_new_branch(self, table: Table, branch: str, rows: Rows) -> None:
        self.alter(table, f"CREATE BRANCH {branch}")
        self.sql(f"INSERT INTO {self.name(table)}.branch_{branch} {values(rows)}")

    def stream(self, source: Table, target: Table) -> None:
        self.call(spark_driver.stream, self.name(source), self.name(target))

    @contextmanager
    def counting(self, target: Table) -> Iterator[Callable[[], int]]:
        """Streams the ids 0, 1, 2 and so on into the table. Gives a probe of how many are in."""
        name = self.name(target)
        self.call(spark_driver.start_counting, name)
        try:
            yield lambda: int(self.call(spark_driver.counted, name))
        finally:
            self.call(spark_driver.stop_counting, name)

    def maintain(self, table: Table, procedure: str, arguments: str) -> None:
        system = f"{self.catalog_name(table.catalog)}.system"
        self.sql(f"CALL {system}.{procedure}(table => '{self.name(table)}', {arguments})")


class Release:
    def __init__(self, spark: str, runtime: str, iceberg: str) -> None:
        self._pyspark = Wheels(f"pyspark-{spark}", (f"pyspark=={spark}",))
        artifacts = (f"iceberg-spark-runtime-{runtime}", "iceberg-aws-bundle")
        pins = tuple(f"org.apache.iceberg:{artifact}:{iceberg}" for artifact in artifacts)
        self._jars = Jars(f"iceberg-spark-{iceberg}", pins, exclusions=("*:*",))
        self.packages = (JDK_17, self._pyspark, self._jars)

    @contextmanager
    def start(self, folder: Path, defaults: str | None = None) -> Iterator[Spark]:
        """`defaults` is the text of spark-defaults.conf."""
        extensions = f"{EXTENSIONS}={manual.properties(manual.block('Spark'))[EXTENSIONS]}"
        (folder / "spark-defaults.conf").write_text(defaults or extensions)
        settings = {
            "spark.master": "local[2]",
            "spark.driver.extraClassPath": self._jars.classpath,
            "spark.driver.extraJavaOptions": " ".join(SHORT_LIVED),
            "spark.driver.memory": "2g",
            "spark.local.dir": str(folder),
            "spark.sql.shuffle.partitions": "1",
            "spark.ui.enabled": "false",
        }
        with ProcessPoolExecutor(1, get_context("spawn")) as driver:
            spark = Spark(driver)
            spark.call(spark_driver.start, self._pyspark.home, java_home(JDK_17), folder, settings)
            yield spark


CURRENT = Release("4.1.4", runtime="4.1_2.13", iceberg="1.12.0")
OLDER = Release("3.5.10", runtime="3.5_2.12", iceberg="1.7.1")
