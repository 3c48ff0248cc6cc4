"""`craton serve` on loopback, for the tests of its clients."""

import subprocess

import psycopg
import pytest


class Server:
    def __init__(self, craton, *words):
        self.env = craton.env
        self.process = craton.start("serve", "served", "--listen", "127.0.0.1:0", *words)
        said = {}
        while "connect" not in said:
            kind, text = self.process.stderr.readline().strip().split(": ", 1)
            assert kind != "error", text
            said[kind] = text
        self.url, self.password = said["connect"].split()[1], said.get("password")
        self.port = self.url.rpartition(":")[2].removesuffix("/craton")
        self.address = f"ann:{self.password}@127.0.0.1:{self.port}/craton"
        self.keywords = (
            f"host=127.0.0.1 port={self.port} dbname=craton user=ann password={self.password}"
        )

    def connect(self, **more):
        options = {"user": "ann", "password": self.password, "autocommit": True}
        return psycopg.connect(self.url, **options | more)

    def psql(self, *commands):
        words = [word for command in commands for word in ("-c", command)]
        env = self.env | {"PGPASSWORD": self.password}
        command = ["psql", "-XA", self.url, *words]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
        assert not done.stderr
        return done.stdout


def one(connection, sql, *values, **more):
    return connection.execute(sql, values or None, **more).fetchone()


def error(connection, sql):
    with pytest.raises(psycopg.Error) as raised:
        connection.execute(sql)
    return str(raised.value)
