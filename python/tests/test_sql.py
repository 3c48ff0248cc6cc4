"""Statements, parameters, tables by name, Python functions and errors."""

import datetime
import decimal
import math
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute
import pytest
import shapely

import craton


def values(frame):
    return [tuple(row.values()) for row in frame.to_arrow_table().to_pylist()]


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        -(2**63),
        2**70,
        3.0,
        -1e-300,
        math.inf,
        "'); DROP TABLE t; -- \\' '' $2 \0",
        b"\x00\xff",
        decimal.Decimal("-1.50"),
        datetime.date(1899, 12, 31),
        datetime.time(1, 2, 3, 4),
        datetime.datetime(2031, 2, 28, 1, 2, 3, 4),
        datetime.datetime(2031, 2, 28, tzinfo=datetime.timezone(datetime.timedelta(hours=2))),
        datetime.timedelta(days=-1, microseconds=7),
        ["a", None],
        {"a": 1, "b": [2.5]},
        np.float32(0.5),
    ],
    ids=repr,
)
def test_a_value_stays_a_value(db, value):
    assert db.sql("SELECT $1", [value]).to_arrow_table().to_pylist() == [{"$1": value}]


def test_a_parameter_does_what_a_literal_does(db, examples):
    query = """
        SELECT iata, ST_Transform(geometry, $crs) AS geometry FROM read($path, header => $yes)
        WHERE ST_DWithin(geometry, $here, $reach) ORDER BY iata LIMIT $most"""
    named = {"path": examples / "data/airports.csv", "here": shapely.Point(-73.8, 40.7)}
    frame = db.sql(query, named | {"crs": 5070, "reach": "12 km", "most": 9, "yes": True})
    assert (frame.crs, values(frame.select("iata"))) == ("EPSG:5070", [("JFK",), ("LGA",)])
    assert db.sql("SELECT $1", [shapely.set_srid(shapely.Point(1, 2), 3857)]).crs == "EPSG:3857"


def test_missing_and_spare_values_are_refused(db):
    for query, params in [("SELECT $2", [1]), ("SELECT 1", [1]), ("SELECT $a", {"b": 1})]:
        with pytest.raises(craton.PlanError, match="parameter"):
            db.sql(query, params)
    with pytest.raises(TypeError, match="list, a tuple or a dict"):
        db.sql("SELECT $1", "text")
    with pytest.raises(TypeError, match="cannot be a value"):
        db.sql("SELECT $1", [object()])


def test_statements_run_at_once_and_only_once_and_queries_wait(db):
    db.sql("CREATE TABLE t (n INT); INSERT INTO t VALUES (1)")
    total = db.sql("SELECT sum(n) FROM t")
    inserted = db.sql("INSERT INTO t VALUES ($1)", [2])
    with pytest.raises(craton.PlanError):
        inserted.select("nope")
    assert (values(inserted), values(inserted), values(total)) == ([(1,)], [(1,)], [(3,)])


def test_tables_by_name(db, zones):
    db.register("Zones", zones)
    db.sql("CREATE VIEW parks AS SELECT * FROM given WHERE KIND = 'park'", given=zones)
    assert values(db.sql("SELECT (SELECT count(*) FROM zones), count(*) FROM parks")) == [(40, 10)]
    assert db.sql("SELECT * FROM zones", Zones=zones[:2]).count() == 2
    assert db.sql("SELECT a.id, b.id FROM zones a, zones b").columns == ["id", "id_2"]
    db.sql("DROP VIEW zones")
    for name in ("zones", "given"):
        with pytest.raises(craton.PlanError, match=name):
            db.sql(f"SELECT * FROM {name}")


def test_functions_take_and_give_arrays(db, zones):
    @db.function("geometry")
    def grown(shapes, by):
        return shapely.buffer(shapes, by)

    db.create_function("Half", lambda numbers: numbers / 2, pa.float64())
    db.create_function("shout", pyarrow.compute.utf8_upper, "varchar", arrays="arrow")
    frame = db.read(zones).select(
        "shout(kind) AS kind", "half(nullif(id, 0)) AS n", g="grown(geometry, 5)"
    )
    found = frame.to_geopandas()
    assert (found.crs, found["kind"][0]) == (27700, "PARK")
    assert values(frame.select("n"))[:2] == [(None,), (0.5,)]
    assert found.geometry.geom_equals(zones.buffer(5, 8)).all()


def test_a_function_may_run_a_query():
    db = craton.connect(threads=1)
    db.create_function("plus", lambda n: n + db.sql("SELECT * FROM range(5)").count(), "bigint")
    assert values(db.sql("SELECT plus(value) FROM range(2)")) == [(5,), (6,)]


def test_a_failing_function_is_the_cause(db):
    db.create_function("fails", lambda _: {}["key"], "int")
    db.create_function("short", lambda numbers: numbers[1:], "int")
    with pytest.raises(craton.ExecutionError, match="function fails raised KeyError") as raised:
        db.sql("SELECT sum(fails(value)) FROM range(3)").to_arrow_table()
    assert isinstance(raised.value.__cause__, KeyError)
    with pytest.raises(craton.ExecutionError, match="gave 2 values for 3 rows"):
        db.sql("SELECT short(value) FROM range(3)").to_arrow_table()


@pytest.mark.parametrize(
    ("query", "kind"),
    [
        ("SELEC 1", craton.ParseError),
        ("", craton.PlanError),
        ("SELECT * FROM 'nowhere.csv'", craton.PlanError),
        ("SELECT 'POINT(1'::geometry", craton.ExecutionError),
        ("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 'a'", craton.UnsupportedError),
        ("SELECT array_agg(value) FROM range(10000000)", craton.MemoryLimitError),
    ],
)
def test_errors_are_typed(query, kind):
    with pytest.raises(kind) as raised:
        craton.connect(memory_limit="1MB").sql(query).to_arrow_table()
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


def test_warnings_point_at_the_caller(db, zones, tmp_path):
    with pytest.warns(craton.CratonWarning, match="CRS") as caught:
        db.read(zones).write(tmp_path / "zones.csv")
    assert caught[0].filename == __file__


def test_threads_share_a_connection(db):
    def count(rows):
        return db.sql("SELECT * FROM range($1)", [rows]).count()

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(count, range(12))) == list(range(12))


def test_bad_settings_and_a_closed_connection_are_refused(db):
    for settings in ({"threads": 0}, {"memory_limit": "lots"}, {"memory_limit": -1}):
        with pytest.raises(ValueError, match=next(iter(settings))):
            craton.connect(**settings)
    with pytest.raises(craton.PlanError, match="device"):
        craton.connect(device="abacus")
    db.close()
    with pytest.raises(craton.CratonError, match="closed"):
        db.sql("SELECT 1")


def test_values_and_tables_go_by_their_own_names(db):
    assert values(db.sql("SELECT $1, $2, $3", {"1": 1, "3": 3, "2": 2})) == [(1, 2, 3)]
    tables = {"T": pa.table({"n": [1]}), "t": pa.table({"n": [2]})}
    assert values(db.sql('SELECT t.n, u.n FROM t, "T" u', **tables)) == [(2, 1)]


def test_plain_values_do_not_import_pandas(python, examples):
    script = f"""
import sys, craton
frame = craton.connect().read({str(examples / "data/airports.csv")!r}, header=True)
print(frame.filter("state = $1 AND lat > $2", "AK", 71.0).count(), "pandas" in sys.modules)
"""
    assert python(script).stdout == "1 False\n"


def test_a_function_gets_large_integers_exactly_beside_null(db):
    db.create_function("same", lambda numbers: numbers, "bigint")
    query = db.sql("SELECT same(n) FROM (VALUES (9007199254740993), (NULL)) t(n)")
    assert values(query) == [(2**53 + 1,), (None,)]


def test_a_registered_frame_is_planned_again_when_its_sample_misleads(db, tmp_path):
    rows = 300_000
    codes = [str(10**17 + row) for row in range(rows)]
    codes[-1] = "none"
    (tmp_path / "codes.csv").write_text("\n".join(["code", *codes]))
    frame = db.read(tmp_path / "codes.csv")
    assert frame.dtypes == {"code": "BIGINT"}
    db.register("codes", frame)
    db.sql("CREATE VIEW seen AS SELECT code FROM codes")
    for table in ("codes", "seen"):
        assert values(db.sql(f"SELECT max(code), count(*) FROM {table}")) == [("none", rows)]
    db.register("codes", db.sql("SELECT code FROM codes WHERE code IS NOT NULL"))
    assert values(db.sql("SELECT max(code) FROM codes")) == [("none",)]


@pytest.mark.parametrize("end", ["drop", "replace", "close"])
def test_a_registered_frame_is_freed_with_its_name(end):
    numbers = np.arange(1000)
    db, is_held = craton.connect(), weakref.ref(numbers)
    db.register("t", db.read(pa.table({"n": numbers})).filter("n > 0"))
    del numbers
    assert is_held() is not None
    if end == "drop":
        db.sql("DROP VIEW t")
    elif end == "replace":
        db.register("t", pa.table({"n": [1]}))
    else:
        db.close()
    assert is_held() is None


@pytest.mark.parametrize("explain", ["EXPLAIN", "EXPLAIN ANALYZE"])
def test_a_plan_is_a_frame_like_any_other(db, explain):
    frame = db.sql(f"{explain} SELECT x FROM range(9) t(x) WHERE x > 4")
    plans = frame.to_pandas()["plan"].tolist()
    assert frame["plan"].tolist() == plans
    assert len(frame) == len(plans)
    assert len(frame[frame["plan"].str.contains("FilterExec")]) == 1
    assert values(db.sql("SELECT count(*) FROM steps", steps=frame)) == [(len(plans),)]


def test_a_database_outlives_its_connection(tmp_path):
    path = tmp_path / "work.ducklake"
    first = craton.connect(database=path, data_path=tmp_path / "rows")
    first.sql("CREATE TABLE t AS SELECT 1 AS n; BEGIN; INSERT INTO t VALUES (2); ROLLBACK")
    assert values(first.sql("INSERT INTO t VALUES (3) RETURNING n * 2")) == [(6,)]
    assert values(craton.connect(database=path).sql("FROM t")) == [(1,), (3,)]
    assert len(list((tmp_path / "rows").rglob("*.parquet"))) == 2
