"""Iceberg's reference REST server, as a real catalog and as a federating peer.

It listens on every interface, so it starts only in the network that `run` makes. The suite's own
launcher is not used, because that switches the optimizing compiler off.
"""

import socket
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from programs import SUBJECT_CORE, Bench, Server, cpu_seconds_in, free_port, shortened
from traffic import Traffic

from rig.java import JDK_17, java_home
from rig.servers import reference

NAME = f"Iceberg {reference.VERSION}"
# A JVM counts as warm once its compilers take less than this share of its time.
WARM_COMPILER_SHARE = 0.03
LONGEST_WARM_UP_SECONDS = shortened(90)


def install() -> None:
    for package in reference.PACKAGES:
        package.install()


def start_catalog(bench: Bench) -> Server:
    """A JDBC catalog in SQLite, with its files in the bench's folder."""
    return _start(
        bench,
        CATALOG_URI=f"jdbc:sqlite:{bench.folder}/catalog.db",
        CATALOG_WAREHOUSE=bench.folder.as_uri(),
    )


def start_peer(bench: Bench, remote: Server) -> Server:
    """Iceberg's client behind its `CatalogHandlers`, with no login, grants or log."""
    return _start(
        bench,
        CATALOG_CATALOG__IMPL="org.apache.iceberg.rest.RESTCatalog",
        CATALOG_URI=remote.url,
        CATALOG_WAREHOUSE="lake",
    )


def _start(bench: Bench, **settings: str) -> Server:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise RuntimeError("this network has more than loopback; use tests/bench/run")
    port = free_port()
    command = [
        str(java_home(JDK_17) / "bin/java"),
        # By default it would pay for a line of log with each load.
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
        *("-cp", reference.JARS.classpath, "org.apache.iceberg.rest.RESTCatalogServer"),
    ]
    return bench.start(SUBJECT_CORE, command, port, CATALOG_REST_PORT=str(port), **settings)


class CompilerShare:
    """How much of a JVM's time has gone into compiling since this was made."""

    def __init__(self, jvm: Server) -> None:
        self.jvm = jvm
        self.compiling_before, self.working_before = self._compiling(), jvm.cpu_seconds()

    def so_far(self) -> float:
        working = self.jvm.cpu_seconds() - self.working_before
        return (self._compiling() - self.compiling_before) / working

    def report(self) -> None:
        print(f"\nThe JVM's compilers took {self.so_far():.1%} of its time in these rounds.")

    def _compiling(self) -> float:
        total = 0.0
        for thread in Path(f"/proc/{self.jvm.pid}/task").iterdir():
            with suppress(FileNotFoundError, ProcessLookupError):
                stat = (thread / "stat").read_text()
                total += cpu_seconds_in(stat) if "CompilerThre" in stat else 0
        return total


def warm_up(jvm: Server, traffic: list[Traffic]) -> None:
    """With one caller, since a crowd's threads would leave the compilers no time on one core."""
    deadline = time.monotonic() + LONGEST_WARM_UP_SECONDS
    while time.monotonic() < deadline:
        share = CompilerShare(jvm)
        for each in traffic:
            replace(each, callers=1).run(shortened(2))
        if share.so_far() < WARM_COMPILER_SHARE:
            return
