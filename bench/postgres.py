"""A PostgreSQL with PostGIS and its default settings, in a temporary folder and on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg

# PostgreSQL refuses to run as root.
NOBODY = 65534


@contextmanager
def running() -> Iterator[str]:
    """Gives the URL of an empty database."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    initdb = shutil.which("initdb", path=os.pathsep.join([*map(str, debian), *os.get_exec_path()]))
    if initdb is None:
        raise SystemExit("PostgreSQL was not found: run scripts/install-packages test")
    with tempfile.TemporaryDirectory(prefix="craton-bench-") as home:
        options: dict[str, Any] = {"cwd": home, "env": {"PGDATA": f"{home}/data"}}
        if os.geteuid() == 0:
            os.chown(home, NOBODY, NOBODY)
            options |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        setup = ["--no-sync", "--locale=C.UTF-8", "--auth=trust", "--username=bench"]
        subprocess.run([initdb, *setup], check=True, stdout=subprocess.DEVNULL, **options)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = str(probe.getsockname()[1])
        command = [str(Path(initdb).with_name("postgres")), "-h", "127.0.0.1", "-p", port, "-k", ""]
        server = subprocess.Popen(command, stderr=subprocess.DEVNULL, **options)
        url = f"postgresql://bench@127.0.0.1:{port}/postgres"
        try:
            with _connect(url, server) as connection:
                connection.execute("CREATE EXTENSION postgis")
            yield url
        finally:
            server.send_signal(signal.SIGQUIT)
            server.wait()


def _connect(url: str, server: subprocess.Popen[bytes]) -> psycopg.Connection[Any]:
    while True:
        try:
            return psycopg.connect(url)
        except psycopg.OperationalError:
            if server.poll() is not None:
                raise
            time.sleep(0.05)
