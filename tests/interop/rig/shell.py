"""A user's shell, with `floegate` on its path."""

import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

from rig.process import WAIT_DEADLINE_SECONDS, running

STRICT_BASH = ("bash", "-euo", "pipefail", "-c")


class Shell:
    def __init__(self, home: Path, *programs: Path) -> None:
        """`programs` are folders for the path. Commands run in `folder`."""
        self.home, self.folder = home, home / "work"
        self.folder.mkdir()
        (home / "bin").mkdir()
        (home / "bin/floegate").symlink_to(os.environ["FLOEGATE_BIN"])
        path = os.pathsep.join(map(str, (home / "bin", *programs, os.environ["PATH"])))
        cloud = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
        self.env = {**cloud, "PATH": path, "HOME": str(home), "LANG": "C.UTF-8"}

    def attempt(self, script: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [*STRICT_BASH, script],
            cwd=self.folder,
            env=self.env,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=WAIT_DEADLINE_SECONDS,
        )

    def run(self, script: str, stdin: str = "") -> str:
        """The standard output of commands that must all succeed."""
        done = self.attempt(script, stdin)
        if done.returncode != 0:
            raise AssertionError(f"exit {done.returncode}:\n{script}\n{done.stdout}{done.stderr}")
        return done.stdout

    def write(self, name: str, text: str) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    @contextmanager
    def start(self, command: str, ready: Callable[[], bool]) -> Iterator[subprocess.Popen[bytes]]:
        """One command that goes on running, as in a second terminal."""
        env = [f"{name}={value}" for name, value in self.env.items()]
        program = ["env", "-i", f"--chdir={self.folder}", *env, *STRICT_BASH, f"exec {command}"]
        with running(program, Path(mkdtemp(dir=self.home)), ready) as process:
            yield process
