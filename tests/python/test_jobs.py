"""Polygonizing into a folder: the ledger, reruns and shards."""

import json
import random
import time
from pathlib import Path

import numpy as np
import pytest
from rasters import patches, write_raster
from servers import Handler, serving

JOB = ["polygonize", "a.tif", "b.tif", "--tile-size", "16"]


@pytest.fixture(autouse=True)
def inputs(craton):
    for seed, name in enumerate(["a.tif", "b.tif"]):
        write_raster(name, np.stack([patches(seed), patches(seed + 9)]))


def rows(craton, table):
    return sorted(craton.rows(f"SELECT band, value, region, ST_AsText(geometry) FROM {table}"))


def ledger(craton, *words):
    lines = craton.run("jobs", "out", "--format", "jsonl", *words).stdout.splitlines()
    return [json.loads(line) for line in lines]


def parts():
    return {path: path.stat().st_mtime_ns for path in Path("out").rglob("*.parquet")}


def test_a_folder_is_one_table_and_its_ledger_counts_it(craton):
    craton.run(*JOB, "-o", "out")
    found = rows(craton, "'out'")
    assert found == rows(craton, "polygonize('*.tif')")
    assert [entry["state"] for entry in ledger(craton)] == ["done"] * 4
    assert sum(entry["rows"] for entry in ledger(craton, "--tiles")) == len(found)
    assert craton.value("SELECT sum(bytes) FROM jobs('out')") == sum(
        path.stat().st_size for path in parts()
    )


def test_a_job_runs_into_an_object_store(craton, bucket):
    craton.run(*JOB, "-o", f"{bucket}/out")
    assert rows(craton, f"'{bucket}/out/'") == rows(craton, "polygonize('*.tif')")
    assert "wrote" in craton.run(*JOB, "-o", f"{bucket}/out").stderr


def test_a_rerun_redoes_only_a_changed_input(craton):
    craton.run(*JOB, "-o", "out")
    before = parts()
    craton.run(*JOB, "-o", "out")
    assert parts() == before

    write_raster("b.tif", np.stack([patches(7, (20, 20))] * 2))
    craton.run(*JOB, "-o", "out")
    assert rows(craton, "'out'") == rows(craton, "polygonize('*.tif')")
    assert 0 < len(parts().items() & before.items()) < len(before)


def test_other_options_need_a_restart(craton):
    craton.run(*JOB, "-o", "out")
    assert "connectivity" in craton.fails(*JOB, "-o", "out", "--connectivity", "8")
    craton.run(*JOB, "-o", "out", "--connectivity", "8", "--restart")
    assert rows(craton, "'out'") == rows(craton, "polygonize('*.tif', connectivity => 8)")


def test_shards_share_a_job(craton):
    workers = [craton.start(*JOB, "-o", "out", "--shard", f"{n}/3") for n in range(3)]
    assert [(worker.communicate(), worker.returncode)[1] for worker in workers] == [0, 0, 0]
    assert rows(craton, "'out'") == rows(craton, "polygonize('*.tif')")


def test_a_bad_file_and_a_bad_tile_fail_alone(craton):
    blocks = {"tiled": True, "blockxsize": 16, "blockysize": 16}
    write_raster("b.tif", patches(8), **blocks)
    whole = Path("b.tif").read_bytes()
    Path("b.tif").write_bytes(whole[:-200])
    Path("c.tif").write_text("not a raster")
    message = craton.fails("polygonize", "*.tif", "--tile-size", "16", "-o", "out")
    assert "b.tif" in message and "c.tif" in message
    states = [(Path(entry["file"]).name, entry["state"]) for entry in ledger(craton)]
    assert sorted(states) == [("a.tif", "done")] * 2 + [("b.tif", "failed"), ("c.tif", "failed")]
    tiles = [tile["state"] for tile in ledger(craton, "--tiles") if "b.tif" in tile["file"]]
    assert (tiles.count("done"), tiles.count("failed")) == (11, 1)

    Path("b.tif").write_bytes(whole)
    write_raster("c.tif", patches(9))
    craton.run("polygonize", "*.tif", "--tile-size", "16", "-o", "out")
    assert rows(craton, "'out'") == rows(craton, "polygonize('*.tif')")


def test_kills_at_random_moments_lose_and_repeat_nothing(craton):
    write_raster("a.tif", np.stack([patches(seed, (150, 150)) for seed in range(2)]))
    start = time.monotonic()
    craton.run(*JOB, "-o", "clean")
    duration, moments = time.monotonic() - start, random.Random(1)
    for _ in range(8):
        process = craton.start(*JOB, "-o", "out")
        time.sleep(moments.uniform(0.1, 0.6) * duration)
        process.kill()
        process.communicate()
    craton.run(*JOB, "-o", "out")
    assert rows(craton, "'out'") == rows(craton, "'clean'")
    assert not list(Path("out").rglob("*.craton-draft"))


def test_a_ledger_from_a_later_release_is_refused(craton):
    craton.run(*JOB, "-o", "out")
    path = Path("out/_craton/job.json")
    manifest = json.loads(path.read_text())
    [key] = [key for key in manifest if "version" in key]
    path.write_text(json.dumps(manifest | {key: manifest[key] + 1}))
    assert "version" in craton.fails(*JOB, "-o", "out")


def write_vrt(name, source):
    source = f'<SourceFilename relativeToVRT="1">{source}</SourceFilename>'
    band = f'<VRTRasterBand dataType="Byte"><SimpleSource>{source}</SimpleSource></VRTRasterBand>'
    Path(name).write_text(f'<VRTDataset rasterXSize="61" rasterYSize="45">{band}</VRTDataset>')


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_rerun_notices_the_sources_of_a_vrt(craton, bucket, s3, is_remote):
    write_vrt("inner.vrt", "a.tif")
    write_vrt("outer.vrt", "inner.vrt")
    source = f"{bucket}/outer.vrt" if is_remote else "outer.vrt"

    def upload(*names):
        for name in names:
            s3.upload_file(name, bucket.removeprefix("s3://"), name)

    upload("a.tif", "inner.vrt", "outer.vrt")
    craton.run("polygonize", source, "-o", "out")
    assert "from 0 tiles" in craton.run("polygonize", source, "-o", "out").stderr
    write_raster("a.tif", np.stack([patches(5)] * 2))
    upload("a.tif")
    craton.run("polygonize", source, "-o", "out")
    assert rows(craton, "'out'") == rows(craton, "polygonize('outer.vrt')")


def test_a_rerun_notices_a_sidecar_that_changes_the_rows(craton):
    def rerun(about):
        band = f'<PAMRasterBand band="1">{about}</PAMRasterBand>'
        Path("a.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
        return craton.run(*JOB, "-o", "out").stderr

    craton.run(*JOB, "-o", "out")
    assert "from 0 tiles" in rerun("<Description>Land cover</Description>")
    rerun("<NoDataValue>0</NoDataValue>")
    assert rows(craton, "'out'") == rows(craton, "polygonize('*.tif')")
    assert craton.value("SELECT min(value) FROM 'out' WHERE band = 1 AND file = 'a.tif'") == 1


def test_a_rerun_notices_a_download_of_the_same_size(craton):
    class WithoutRanges(Handler):
        def do_GET(self):
            # Like many a download link, it gives the same file whatever is added to its path.
            self.reply(200, Path("a.tif").read_bytes())

    with serving(WithoutRanges) as server:
        job = ["polygonize", f"{server.url}/a.tif", "-o", "out"]
        craton.run(*job)
        assert "from 0 tiles" in craton.run(*job).stderr
        Path("b.tif").replace("a.tif")
        craton.run(*job)
    assert rows(craton, "'out'") == rows(craton, "polygonize('a.tif')")
