"""Tests of the `craton` command beside other programs. `CRATON` names the binary."""

import datetime
import json
import os
import signal
import subprocess
import uuid
from pathlib import Path

import boto3
import duckdb
import duckdb_extension_spatial
import geopandas
import pandas
import pytest
import shapely
from clusters import Cluster
from moto.server import ThreadedMotoServer
from serving import Server

BINARY = os.environ["CRATON"]
S3_KEYS = ("test-key", "test-secret")

# A shell's background job ignores Ctrl-C, and so would the programs that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


class Craton:
    """Runs the command in a folder, away from the user's own cloud credentials."""

    def __init__(self, folder):
        self.folder = folder
        prefixes = ("AWS_", "GOOGLE_", "AZURE_")
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(prefixes)}
        self.env |= {"HOME": str(folder), "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}

    def start(self, *words, **more):
        command = [BINARY, *map(str, words)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.folder, env=self.env, text=True, **pipes | more)

    def attempt(self, *words, **more):
        process = self.start(*words, **more)
        try:
            out, err = process.communicate(timeout=300)
        finally:
            process.kill()
        assert "panicked" not in err and "internal error" not in err, err
        return subprocess.CompletedProcess(words, process.returncode, out, err)

    def run(self, *words):
        done = self.attempt(*words)
        assert done.returncode == 0, done.stderr
        return done

    def fails(self, *words, **more):
        done = self.attempt(*words, **more)
        assert done.returncode == 1, done
        return done.stderr

    def records(self, sql):
        lines = self.run("sql", "--format", "jsonl", sql).stdout.splitlines()
        return [json.loads(line) for line in lines]

    def rows(self, sql):
        return [tuple(record.values()) for record in self.records(sql)]

    def value(self, sql):
        [(value,)] = self.rows(sql)
        return value

    def types(self, table):
        return dict(self.rows(f"DESCRIBE SELECT * FROM {table}"))

    def error(self, sql):
        return self.fails("sql", sql)


@pytest.fixture
def craton(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Craton(tmp_path)


@pytest.fixture
def serve(craton):
    Path("served").mkdir()
    towns = "name,people,lon,lat\nOslo,700000,10.75,59.9\nBergen,290000,5.3,60.4\n"
    Path("served/towns.csv").write_text(towns)
    servers = []

    def serve(*words):
        servers.append(Server(craton, *words))
        return servers[-1]

    yield serve
    for server in servers:
        server.process.kill()
        assert "panicked" not in server.process.communicate()[1]


@pytest.fixture
def make_cluster(craton):
    clusters = []

    def make(*words, workers=2):
        clusters.append(Cluster(craton, *words))
        clusters[-1].workers = [clusters[-1].add_worker() for _ in range(workers)]
        return clusters[-1]

    yield make
    for member in (member for cluster in clusters for member in cluster.members):
        member.kill()
        member.communicate()


@pytest.fixture
def duck():
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    root = os.path.dirname(duckdb_extension_spatial.__file__)  # noqa: PTH120
    connection.load_extension(f"{root}/extensions/v{duckdb.__version__}/spatial.duckdb_extension")
    return connection


@pytest.fixture
def plots():
    """Polygons in a projected CRS, with values that careless formats and readers change."""
    holed = "POLYGON((0 0, 0 9, 9 9, 9 0, 0 0), (1 1, 2 1, 2 2, 1 1))"
    wkts = [holed, "POLYGON((0.1 0.2, 3 7e5, 4e5 0.3, 0.1 0.2))", "POLYGON((5 5, 5 6, 6 6, 5 5))"]
    columns = {
        "name": ['Å "b", c', "00420", None],
        "big": pandas.array([2**53 + 1, -7, None], "Int64"),
        "share": [0.1 + 0.2, 1.5e-20, 3.0],
        "open": [True, False, True],
    }
    return geopandas.GeoDataFrame(columns, geometry=shapely.from_wkt(wkts), crs=27700)


@pytest.fixture
def days():
    return [datetime.date(2031, 2, 28), datetime.date(1899, 12, 31), None]


@pytest.fixture(scope="session")
def moto():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def s3(moto):
    keys = {"aws_access_key_id": S3_KEYS[0], "aws_secret_access_key": S3_KEYS[1]}
    return boto3.client("s3", "us-east-1", endpoint_url=moto, **keys)


@pytest.fixture
def bucket(craton, moto, s3):
    """The URL of a new bucket, for which `craton` has credentials."""
    name = f"bucket-{uuid.uuid4()}"
    s3.create_bucket(Bucket=name)
    craton.env |= {
        "AWS_ENDPOINT_URL": moto,
        "AWS_ACCESS_KEY_ID": S3_KEYS[0],
        "AWS_SECRET_ACCESS_KEY": S3_KEYS[1],
        "AWS_REGION": "us-east-1",
    }
    return f"s3://{name}"
