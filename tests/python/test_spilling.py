"""A join that does not fit in memory, and the disk that it spills to."""

import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import shapely
from endings import fill_disk

JOIN = """SET craton.join_memory = '200KB';
    SELECT count(*)
    FROM (SELECT ST_MakeEnvelope(value, 0, value + 1, 1) AS g FROM range(20000)) a
    JOIN range(30000) b ON ST_Contains(a.g, ST_Point(b.value + 0.5, 0.5))"""


def test_a_full_disk_is_an_error_and_no_spill_file_is_left(craton):
    scratch = craton.folder / "scratch"
    scratch.mkdir()
    craton.env["TMPDIR"] = str(scratch)
    assert craton.value(JOIN) == 20000
    assert not list(scratch.iterdir())
    assert "set TMPDIR to another disk" in craton.fails("sql", JOIN, preexec_fn=fill_disk)
    assert not list(scratch.iterdir())


def write_squares(path, boxed_as=lambda left: left):
    """2,000 unit squares in a row, in row groups of 100, with a covering column."""
    lefts = [1000.0 + left for left in range(2000)]
    boxes = [
        {"xmin": boxed_as(left), "ymin": 0.0, "xmax": boxed_as(left) + 1, "ymax": 1.0}
        for left in lefts
    ]
    squares = [shapely.box(left, 0, left + 1, 1).wkb for left in lefts]
    covering = {"bbox": {name: ["bbox", name] for name in boxes[0]}}
    column = {"encoding": "WKB", "geometry_types": [], "crs": None, "covering": covering}
    geo = {"version": "1.1.0", "primary_column": "g", "columns": {"g": column}}
    table = pa.table({"g": squares, "bbox": boxes}, metadata={"geo": json.dumps(geo)})
    pq.write_table(table, path, row_group_size=100)


IN_PLACE = """SELECT count(*) FROM 'squares.parquet' a
    JOIN range(9000) b ON ST_Contains(a.g, ST_Point(b.value + 0.5, 0.5))"""
LIMITED = "SET craton.join_memory = '200KB';"


def test_another_programs_row_groups_are_joined_in_place(craton):
    write_squares(craton.folder / "squares.parquet")
    assert craton.value(LIMITED + IN_PLACE) == 2000
    plan = craton.run("sql", "--threads", "2", f"{LIMITED} EXPLAIN ANALYZE {IN_PLACE}").stdout
    assert int(re.search(r"cells_read_in_place=(\d+)", plan)[1]) > 5


def test_a_row_outside_its_row_groups_box_is_an_error(craton):
    write_squares(craton.folder / "squares.parquet", lambda left: min(left, 2990.0))
    error = craton.fails("sql", "--threads", "2", LIMITED + IN_PLACE)
    assert "outside its row group's bounding box" in error
