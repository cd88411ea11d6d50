"""Runs in a process of its own, because each Spark version brings its own `pyspark`."""

import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

# The running streaming jobs, by the table that each writes.
_jobs: dict[str, Any] = {}


def start(pyspark: Path, java_home: Path, folder: Path, settings: dict[str, str]) -> None:
    os.chdir(folder)
    with Path("output").open("w") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    os.environ.update(
        JAVA_HOME=str(java_home),
        SPARK_HOME=str(pyspark / "pyspark"),
        SPARK_CONF_DIR=str(folder),
        SPARK_LOCAL_IP="127.0.0.1",
    )
    sys.path.insert(0, str(pyspark))
    _builder().config(map=settings).getOrCreate()


def configure(settings: dict[str, str]) -> None:
    for key, value in settings.items():
        _builder().getOrCreate().conf.set(key, value)


def sql(statement: str) -> list[tuple[Any, ...]]:
    return [tuple(row) for row in _builder().getOrCreate().sql(statement).collect()]


def stream(source: str, target: str) -> None:
    """Copies what `source` gained since the last call."""
    rows = _builder().getOrCreate().readStream.table(source)
    _writer(rows, target).trigger(availableNow=True).toTable(target).awaitTermination()


def start_counting(target: str) -> None:
    """Starts a job that appends the numbers from 0 on, one in each commit."""
    source = _builder().getOrCreate().readStream.format("rate-micro-batch")
    rows = source.option("rowsPerBatch", 1).option("numPartitions", 1).load()
    writer = _writer(rows.selectExpr("value AS id", "'tick' AS item"), target)
    _jobs[target] = writer.toTable(target)


def counted(target: str) -> int:
    """How many rows the job has committed. Raises what ended it, if anything has."""
    query = _jobs[target]
    if error := query.exception():
        raise error
    progress = query.lastProgress
    return int(progress["batchId"]) + 1 if progress else 0


def stop_counting(target: str) -> None:
    _jobs.pop(target).stop()


def call(function: Callable[..., Any], *arguments: object) -> Any:
    """Spark's exceptions hold JVM objects, which cannot cross to the suite's process."""
    try:
        return function(*arguments)
    except Exception as error:
        causes = re.sub(r"\n\t(at |\.\.\. ).*", "", str(error))
        raise RuntimeError(f"{type(error).__name__}: {causes[:3000]}") from None


def _writer(rows: Any, target: str) -> Any:
    checkpoint = str(Path("checkpoints", target).absolute())
    return rows.writeStream.format("iceberg").option("checkpointLocation", checkpoint)


def _builder() -> Any:
    from pyspark.sql import SparkSession

    return SparkSession.builder
