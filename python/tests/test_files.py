"""Folders, and files whose columns differ or repeat."""

import datetime

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

import craton


@pytest.fixture
def merged(db, tmp_path):
    """The values of a column that is each of some arrays in a file of its own."""

    def read(*arrays):
        for number, array in enumerate(arrays):
            pq.write_table(pa.table({"v": array}), tmp_path / f"{number}.parquet")
        return db.read(tmp_path).to_arrow_table()["v"].to_pylist()

    return read


@pytest.mark.parametrize("path", ["", "*"])
def test_a_folder_is_read_whatever_it_is_called(db, tmp_path, path):
    kept = ["page=a.html", "page=b", "licences", "readme-survey", "2020.md", "x.dbf", "_k=1"]
    for folder in [*kept, "_temporary", ".old"]:
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "part.csv").write_text(f"name,n\nin {folder},1\n")
        for note in ("README", "notes.md"):
            (tmp_path / folder / note).write_text("no rows")
    names = db.read(tmp_path / path).to_arrow_table()["name"].to_pylist()
    assert sorted(names) == sorted(f"in {folder}" for folder in kept)


def test_no_column_is_lost_for_sharing_a_name(db, tmp_path):
    table = pa.table([[1], [2]], ["a", "a"])
    with pa.ipc.new_file(tmp_path / "t.arrow", table.schema) as file:
        file.write(table)
    both = db.read(tmp_path / "t.arrow")
    assert both.to_arrow_table().to_pylist() == [{"a": 1, "a_2": 2}]
    assert both.select("a_2").to_arrow_table().to_pylist() == [{"a_2": 2}]
    pq.write_table(table, tmp_path / "t.parquet")
    pyarrow.orc.write_table(table, tmp_path / "t.orc")
    for name in ("t.parquet", "t.orc"):
        with pytest.raises(craton.PlanError, match=f"{name} has two columns named a"):
            db.read(tmp_path / name)


@pytest.mark.parametrize("is_old", [False, True])
def test_a_stream_that_stops_between_batches_is_cut_off(db, tmp_path, is_old):
    table, sink = pa.table({"a": [1, 2]}), pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(use_legacy_format=is_old)
    with pa.ipc.new_stream(sink, table.schema, options=options) as stream:
        stream.write(table)
        after_first = sink.tell()
        stream.write(table)
    whole, path = sink.getvalue().to_pybytes(), tmp_path / "t.arrows"
    path.write_bytes(whole)
    assert db.read(path).count() == 4
    path.write_bytes(whole[: after_first - is_old])
    with pytest.raises(craton.ExecutionError, match="cut off"):
        db.read(path).count()


@pytest.mark.parametrize("nest", [lambda v: v, lambda v: [v, None], lambda v: {"m": [v]}])
def test_integers_widen_to_floats_only_if_none_is_rounded(merged, nest):
    assert merged([nest(2**53)], [nest(0.5)]) == [nest(2**53), nest(0.5)]
    with pytest.raises(craton.ExecutionError, match="row 2, column v: 9007199254740993 would be"):
        merged([nest(1), nest(2**53 + 1)], [nest(0.5)])


def test_lists_of_single_floats_round_no_integer(merged):
    lists = [pa.array([[2**24 + 1]], pa.list_(pa.int32())), pa.array([[1]], pa.list_(pa.float32()))]
    with pytest.raises(craton.ExecutionError, match="16777217 would be rounded"):
        merged(*lists)


def test_a_zone_is_not_guessed(merged):
    in_utc, in_tokyo = (pa.array([0], pa.timestamp("us", zone)) for zone in ("UTC", "Asia/Tokyo"))
    assert (
        merged(in_utc, in_tokyo) == [datetime.datetime.fromtimestamp(0, datetime.timezone.utc)] * 2
    )
    with pytest.raises(craton.PlanError, match="column v is TIMESTAMP"):
        merged(pa.array([0], pa.timestamp("us")), in_tokyo)


def test_frames_are_partitioned_and_appended(db, tmp_path):
    frame = db.sql("SELECT 1 AS n, '07' AS zip, ST_Point(1, 2, 4326) AS geometry")
    for _ in range(2):
        assert frame.write(tmp_path / "t", partition_by=["zip"], append=True) == 1
        assert frame.to_file(tmp_path / "a.gpkg", driver="GPKG", mode="a") == 1
    assert [path.name for path in (tmp_path / "t").glob("zip*")] == ["zip=07"]
    for name in ["t", "a.gpkg"]:
        assert db.read(tmp_path / name).to_arrow_table()["zip"].to_pylist() == ["07", "07"]
