"""Frames on a cluster of real processes."""

import contextlib
import os
import subprocess

import pandas
import pytest

import craton


@pytest.fixture
def scheduler():
    with contextlib.ExitStack() as stack:

        def start(*words):
            command = [os.environ["CRATON"], *words]
            member = stack.enter_context(
                subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
            )
            stack.callback(member.terminate)
            return member.stderr.readline().split()[1]

        url = start("scheduler", "--listen", "127.0.0.1:0")
        start("worker", "--threads", "2", "--scheduler", url)
        yield url


def test_frames_give_the_same_rows_there(db, scheduler, scatter, zones, tmp_path):
    scatter(3000).to_parquet(tmp_path / "homes.parquet")
    scatter(900, seed=5).to_parquet(tmp_path / "shops.parquet")

    def results(connection):
        homes, shops = (connection.read(tmp_path / f"{it}.parquet") for it in ("homes", "shops"))
        connection.create_function("twice", lambda numbers: 2 * numbers, "bigint")
        counts = homes.sjoin(zones).groupby("kind").size().assign(size="twice(size)")
        yield counts.sort_values("kind").to_pandas()
        yield (
            homes.spatial_partition(4)
            .groupby("partition")
            .size()
            .sort_values("size")
            .to_pandas()[["size"]]
        )
        for memory in ("auto", "32KB"):
            connection.sql("SET craton.join_memory = $1", [memory])
            yield homes.nearest(shops, 3).sort_values(["id_left", "rank"]).to_pandas()

    for there, here in zip(results(craton.connect(cluster=scheduler)), results(db), strict=True):
        pandas.testing.assert_frame_equal(there, here)
