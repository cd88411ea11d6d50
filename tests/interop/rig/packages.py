"""Pinned packages from conda-forge, Maven Central, npm and PyPI, installed once into the cache."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

CACHE = Path(os.environ.get("FLOEGATE_CACHE", Path.home() / ".cache/floegate")) / "interop"
MAVEN = ("mvn", "--batch-mode", "--quiet")
NPM_OPTIONS = ("--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier")
DEPENDENCY_PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1"

Command = list[str | Path]


@dataclass(frozen=True)
class Package(ABC):
    name: str
    pins: tuple[str, ...]
    registry: ClassVar[str]

    @property
    def home(self) -> Path:
        """The folder's name depends on every pin, so a changed pin installs afresh."""
        return CACHE / f"{self.name}-{hashlib.sha256(repr(self).encode()).hexdigest()[:10]}"

    def install(self) -> None:
        CACHE.mkdir(parents=True, exist_ok=True)
        complete = self.home / ".complete"
        with (CACHE / f"{self.home.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if complete.exists():
                return
            print(f"installing {self.name}", flush=True)
            shutil.rmtree(self.home, ignore_errors=True)
            for command in self.installers():
                done = subprocess.run(command, cwd=CACHE, capture_output=True, text=True)
                if done.returncode != 0:
                    raise RuntimeError(f"cannot install {self.name}:\n{done.stdout}{done.stderr}")
            complete.touch()

    @abstractmethod
    def installers(self) -> list[Command]:
        """The commands that fill `home`."""


@dataclass(frozen=True)
class Conda(Package):
    registry = "conda-forge"

    def installers(self) -> list[Command]:
        channel = ["--override-channels", "--channel", "conda-forge"]
        return [["micromamba", "create", "--yes", "--prefix", self.home, *channel, *self.pins]]


@dataclass(frozen=True)
class Wheels(Package):
    """Python packages kept out of the suite's environment, so two versions can be installed."""

    registry = "PyPI"

    def installers(self) -> list[Command]:
        return [[sys.executable, "-m", "uv", "pip", "install", "--target", self.home, *self.pins]]


@dataclass(frozen=True)
class Npm(Package):
    registry = "npm"

    def installers(self) -> list[Command]:
        return [["npm", "install", *NPM_OPTIONS, "--prefix", self.home, *self.pins]]


@dataclass(frozen=True)
class NpmProject(Package):
    """Its pins are the texts of a package.json and its lock file."""

    registry = Npm.registry
    FILES = ("package.json", "package-lock.json")

    @classmethod
    def read(cls, name: str, folder: Path) -> Self:
        return cls(name, tuple((folder / file).read_text() for file in cls.FILES))

    def installers(self) -> list[Command]:
        self.home.mkdir()
        for file, text in zip(self.FILES, self.pins, strict=True):
            (self.home / file).write_text(text)
        return [["npm", "ci", *NPM_OPTIONS, "--prefix", self.home]]


@dataclass(frozen=True)
class Jars(Package):
    """Pins are `group:artifact:version[:classifier]`; exclusions are `group:artifact`."""

    exclusions: tuple[str, ...] = ()
    boms: tuple[str, ...] = ()
    registry = "Maven Central"

    @property
    def folder(self) -> Path:
        return self.home / "jars"

    @property
    def classpath(self) -> str:
        return f"{self.folder}/*"

    def installers(self) -> list[Command]:
        self.home.mkdir()
        pom = self.home / "pom.xml"
        pom.write_text(self._pom())
        options = (
            "-DincludeScope=runtime",
            "-Dmdep.prependGroupId=true",
            f"-DoutputDirectory={self.folder}",
        )
        return [[*MAVEN, "--file", pom, f"{DEPENDENCY_PLUGIN}:copy-dependencies", *options]]

    def _pom(self) -> str:
        excluded = "".join(f"<exclusion>{_xml(name)}</exclusion>" for name in self.exclusions)
        dependencies = _dependencies(self.pins, f"<exclusions>{excluded}</exclusions>")
        imports = _dependencies(self.boms, "<type>pom</type><scope>import</scope>")
        return (
            f"<project><modelVersion>4.0.0</modelVersion>{_xml(f'interop:{self.name}:0')}"
            f"<dependencyManagement>{imports}</dependencyManagement>{dependencies}</project>"
        )


def _dependencies(coordinates: tuple[str, ...], extra: str) -> str:
    items = "".join(f"<dependency>{_xml(each)}{extra}</dependency>" for each in coordinates)
    return f"<dependencies>{items}</dependencies>"


def _xml(coordinate: str) -> str:
    tags = ("groupId", "artifactId", "version", "classifier")
    parts = zip(tags, coordinate.split(":"), strict=False)
    return "".join(f"<{tag}>{value}</{tag}>" for tag, value in parts)
