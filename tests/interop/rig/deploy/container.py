"""Runs the binary as the image would, without a container engine: in a root of its own."""

import json
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp

from rig.pages import CHECKOUT
from rig.process import WAIT_DEADLINE_SECONDS, running

DOCKERFILE = CHECKOUT / "deploy/Dockerfile"
# What the base image has of all that a program might link.
BASE_LIBRARIES = re.compile(r"/\S*/(?:ld-linux[\w-]*|libc|libm|libgcc_s)\.so\.\d")
BASE_FILES = ("/etc/ssl/certs/ca-certificates.crt", "/dev/null", "/dev/urandom")
BASE_PATH = "/usr/local/bin:/usr/bin:/bin"
# A suite that is started without root has one user id, which can only be given another number.
HAS_OTHER_USERS = Path("/proc/self/uid_map").read_text().split()[2] != "1"


def instructions(name: str) -> list[str]:
    """The arguments of those instructions in the Dockerfile's last stage."""
    return re.findall(rf"^{name} (.*)", DOCKERFILE.read_text().rpartition("\nFROM ")[2], re.M)


def give(path: Path, user: int, group: int, mode: int) -> None:
    path.chmod(mode)
    if HAS_OTHER_USERS:
        os.chown(path, user, group)


@dataclass(frozen=True)
class Mount:
    source: Path
    read_only: bool


@dataclass(frozen=True)
class Container:
    folder: Path
    env: Mapping[str, str] = field(default_factory=dict)
    mounts: Mapping[str, Mount] = field(default_factory=dict)
    # Names for loopback. No other resolves.
    hosts: Sequence[str] = ()
    # By default the image's.
    args: Sequence[str] | None = None
    user: str | None = None

    @contextmanager
    def start(self, ready: Callable[[], bool]) -> Iterator[subprocess.Popen[bytes]]:
        with running(self._confined(self._own_command()), self.folder, ready) as process:
            yield process

    def run(self, *command: str) -> subprocess.CompletedProcess[str]:
        """Its own command, or another."""
        confined = self._confined(command or self._own_command())
        return subprocess.run(
            confined, capture_output=True, text=True, timeout=WAIT_DEADLINE_SECONDS
        )

    def _own_command(self) -> list[str]:
        [entry_point], [default] = instructions("ENTRYPOINT"), instructions("CMD")
        return [*json.loads(entry_point), *(self.args or json.loads(default))]

    def _confined(self, command: Sequence[str]) -> list[str]:
        root, binary = Path(mkdtemp(dir=self.folder)), os.environ["FLOEGATE_BIN"]
        root.chmod(0o755)
        libraries = BASE_LIBRARIES.findall(subprocess.check_output(["ldd", binary], text=True))
        mounts = {file: Mount(Path(file), True) for file in (*libraries, *BASE_FILES)}
        for copy in instructions("COPY"):
            *_, source, target = copy.split()
            if source == "/out/floegate":
                mounts[target] = Mount(Path(binary), True)
            else:
                (root / target[1:]).mkdir(parents=True)
        mounts |= self.mounts
        for target, mount in mounts.items():
            point = root / target[1:]
            point.parent.mkdir(parents=True, exist_ok=True)
            point.mkdir(exist_ok=True) if mount.source.is_dir() else point.touch()
        (root / "etc/hosts").write_text(f"127.0.0.1 localhost {' '.join(self.hosts)}\n")
        (root / "etc/nsswitch.conf").write_text("hosts: files\n")

        user, group = (self.user or instructions("USER")[0]).split(":")
        ids = [f"--setuid={user}", f"--setgid={group}"]
        if not HAS_OTHER_USERS:
            ids = [f"--map-user={user}", f"--map-group={group}"]
        env = ["AWS_EC2_METADATA_DISABLED=true", f"PATH={BASE_PATH}", *instructions("ENV")]
        env += [f"{name}={value}" for name, value in self.env.items()]
        enter = [str(shutil.which("unshare")), f"--root={root}", *ids]
        steps = [
            ["mount", "--bind", "-r" if mount.read_only else "-w", str(mount.source), f"{root}{at}"]
            for at, mount in {"": Mount(root, True), **mounts}.items()
        ]
        steps.append(["exec", "env", "-i", *env, *enter, *command])
        return ["unshare", "--mount", "sh", "-ec", "\n".join(map(shlex.join, steps))]
