"""Installs what the suite needs, before it is cut off from the network."""

import sys
from concurrent.futures import ThreadPoolExecutor

from rig.deploy import tools
from rig.matrix import ENGINES, REMOTES, EngineEntry, RemoteEntry
from rig.packages import Package
from rig.servers import azurite, keycloak, minio, seaweedfs


def install(full: bool) -> None:
    entries: list[EngineEntry | RemoteEntry] = [*REMOTES.values(), *ENGINES.values()]
    wanted = [package for entry in entries if full or not entry.full for package in entry.packages]
    wanted += tools.PACKAGES
    by_registry: dict[str, list[Package]] = {}
    for package in (*wanted, minio.PACKAGE, seaweedfs.PACKAGE, keycloak.PACKAGE, azurite.PACKAGE):
        by_registry.setdefault(package.registry, []).append(package)
    # Two installers for one registry would race in their download cache.
    with ThreadPoolExecutor() as pool:
        list(pool.map(_install_in_turn, by_registry.values()))


def _install_in_turn(packages: list[Package]) -> None:
    for package in packages:
        package.install()


if __name__ == "__main__":
    install(full="--full" in sys.argv)
