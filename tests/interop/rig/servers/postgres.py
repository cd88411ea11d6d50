"""PostgreSQL, with one user who needs a password."""

import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rig.certificate import write_certificate
from rig.packages import Conda
from rig.process import running

PACKAGE = Conda("postgres", ("postgresql=17.10",))
BIN = PACKAGE.home / "bin"
# It refuses to run as root.
AS_NOBODY = ("unshare", "--map-user=65534", "--map-group=65534")


@contextmanager
def start(folder: Path, port: int, user: str, password: str, database: str) -> Iterator[None]:
    """It offers TLS, with `cert.pem` in the folder."""
    write_certificate(folder)
    (folder / "key.pem").chmod(0o600)
    (folder / "password").write_text(password)
    login = (f"--username={user}", "--pwfile=password", "--auth=scram-sha-256")
    create = [*AS_NOBODY, str(BIN / "initdb"), "data", *login, "--encoding=UTF8", "--no-sync"]
    subprocess.run(create, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    address = ("-h", "127.0.0.1", "-p", str(port))
    tls = ("--ssl=on", "--ssl-cert-file=../cert.pem", "--ssl-key-file=../key.pem")

    def is_ready() -> bool:
        return subprocess.call([str(BIN / "pg_isready"), "--quiet", *address]) == 0

    serve = [*AS_NOBODY, str(BIN / "postgres"), "-D", "data", *address, *tls, "-k", "", "-F"]
    with running(serve, folder, is_ready, stop=signal.SIGINT):
        create = [str(BIN / "createdb"), *address, f"--username={user}", database]
        subprocess.run(create, env={"PGPASSWORD": password}, check=True)
        yield
