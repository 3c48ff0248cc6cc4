"""Hive folders: how they are written, and which of their files a query opens."""

import json
import resource
import signal
from pathlib import Path

import geopandas
import pyarrow.dataset
import pyarrow.parquet
import pytest
from endings import contents, wait_for

TRIPS = (
    "(SELECT value AS n, 2030 + value % 3 AS year, chr(65 + (value % 2)::int) AS state, "
    "ST_Point(value % 97, value % 89, 4326) AS geometry FROM range(6000))"
)
TOTALS = "SELECT year, state, count(*), sum(n) FROM {} GROUP BY ALL ORDER BY ALL"
ODD_TEXTS = [
    *["", " ", "a b/c=d", "..", "50%25", "é🙂+", "NULL", "null", "12", "x.gdb", "*", "'\n\\"],
    *["__HIVE_DEFAULT_PARTITION__", None],
]


def data_files(folder):
    return sorted(str(path) for path in Path(folder).rglob("part-*"))


@pytest.mark.parametrize("options", ["partition_by 'year, state'", "PARTITION_BY (Year, state)"])
def test_other_programs_read_the_folders(craton, duck, options):
    assert craton.value(f"COPY {TRIPS} TO 't' ({options})") == 6000
    years, states = [2030, 2031, 2032], "AB"
    expected = [f"t/year={y}/state={s}/part-00000.parquet" for y in years for s in states]
    assert data_files("t") == expected
    totals = craton.rows(TOTALS.format(TRIPS))
    assert craton.rows(TOTALS.format("'t'")) == totals
    assert duck.sql(TOTALS.format("'t/**/*.parquet'")).fetchall() == totals
    frame = geopandas.read_parquet("t")
    assert frame.crs == "EPSG:4326"
    assert (frame.year.astype(int) == 2030 + frame.n % 3).all()
    assert (frame.geometry.x == frame.n % 97).all()
    first = pyarrow.parquet.ParquetFile(expected[0]).read()
    assert first.column_names == ["n", "geometry", "bbox"]
    assert first["n"].to_pylist() == list(range(0, 6000, 6))


def test_odd_texts_survive(craton, duck):
    table = pyarrow.table({"n": range(len(ODD_TEXTS)), "my key": ODD_TEXTS})
    pyarrow.parquet.write_table(table, "in.parquet")
    craton.run("sql", """COPY 'in.parquet' TO 't/' (partition_by ("my key"))""")
    expected = list(enumerate(ODD_TEXTS))
    assert craton.rows("""SELECT n, "my key" FROM 't' ORDER BY n""") == expected
    assert duck.sql("FROM 't/**/*.parquet' ORDER BY n").fetchall() == expected


@pytest.mark.parametrize("extension", ["parquet", "csv"])
def test_the_keys_keep_their_types(craton, extension):
    keys = {
        "zip": "'12'",
        "small": "-3::smallint",
        "flag": "true",
        "day": "DATE '0099-02-28'",
        "local": "TIMESTAMP '2031-02-28 01:02:03.000004'",
        "instant": "TIMESTAMPTZ '2031-02-28 01:02:03+05'",
        "clock": "TIME '01:02:03'",
        "price": "1.50::decimal(6, 2)",
        "share": "0.1::float8 + 0.2::float8",
        "odd": "'NaN'::float8",
    }
    values = ", ".join(f'{value} AS "{name}"' for name, value in keys.items())
    query = f"(SELECT 1::bigint AS n, {values} UNION ALL SELECT 2{', NULL' * len(keys)})"
    craton.run("sql", f"COPY {query} TO 't/' (format {extension}, partition_by '{','.join(keys)}')")
    for path in ["t", f"t/**/*.{extension}"]:
        assert craton.types(f"'{path}'") == craton.types(query)
        assert craton.rows(f"FROM '{path}' ORDER BY n") == craton.rows(f"FROM {query} ORDER BY n")
    assert craton.types("'t/zip=12'")["zip"] == "VARCHAR"


def test_a_result_without_rows_has_its_columns(craton):
    craton.run("sql", f"COPY (FROM {TRIPS} WHERE false) TO 't/' (partition_by year)")
    assert craton.types("'t'") == craton.types(TRIPS)
    assert craton.value("SELECT count(*) FROM 't'") == 0


def test_many_partitions_need_little_memory_and_few_open_files(craton, duck):
    rows = "SELECT value AS n, value % 300 AS k, repeat(value::text, 40) AS text, [text] AS list"
    copy = f"COPY ({rows} FROM range(90000)) TO 't/' (partition_by k)"
    done = craton.attempt(
        *["sql", copy, "--memory-limit", "40MB", "--threads", "2"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48)),
    )
    assert done.returncode == 0, done.stderr
    assert len(data_files("t")) == 300
    sound = "k = n % 300 AND text = repeat(n::text, 40) AND list = [text]"
    counts = duck.sql(f"SELECT count(*), count(DISTINCT n) FILTER ({sound}) FROM 't/**/*.parquet'")
    assert counts.fetchall() == [(90000, 90000)]


def test_each_partition_has_the_spatial_layout(craton):
    options = "partition_by state, layout hilbert, row_group_rows 100, file_rows 2000"
    craton.run("sql", f"COPY {TRIPS} TO 't/' ({options})")
    assert craton.rows(TOTALS.format("'t'")) == craton.rows(TOTALS.format(TRIPS))
    assert len(data_files("t")) == 4
    areas = []
    for file in map(pyarrow.parquet.ParquetFile, data_files("t")):
        for group in range(file.num_row_groups):
            boxes = file.read_row_group(group).flatten().to_pandas()
            spans = boxes.max(numeric_only=True) - boxes.min(numeric_only=True)
            areas.append(spans["bbox.xmin"] * spans["bbox.ymin"])
    assert sum(areas) / len(areas) < 97 * 89 / 6


@pytest.mark.parametrize(
    ("query", "key", "cause"),
    [
        (TRIPS, "month", "no column month"),
        (TRIPS, "geometry", "cannot partition by geometry"),
        (TRIPS, "(year, YEAR)", "twice"),
        ("(SELECT 1 AS k)", "k", "leaves no column"),
        ("(SELECT 1 AS n, repeat('é', 50) AS k)", "k", "255 is the most"),
    ],
)
def test_refusals_leave_nothing(craton, query, key, cause):
    assert cause in craton.error(f"COPY {query} TO 't/' (partition_by {key})")
    assert contents() == {}


def test_the_old_partitions_outlive_a_kill_and_go_with_a_rewrite(craton):
    craton.run("sql", f"COPY {TRIPS} TO 't/' (partition_by year)")
    old = contents()
    many = "(SELECT value AS n, value AS k FROM range(50000))"
    process = craton.start("sql", f"COPY {many} TO 't/' (partition_by k)")
    wait_for(lambda: any(Path().glob(".t.craton-draft/files/k=9/part-*")), process)
    process.kill()
    process.communicate()
    assert process.returncode == -signal.SIGKILL
    assert contents(with_hidden=False) == old

    craton.run("sql", f"COPY {TRIPS} TO 't/' (partition_by state)")
    assert data_files(".") == [f"t/state={state}/part-00000.parquet" for state in "AB"]
    Path("t/state=A/thesis.txt").touch()
    assert "holds thesis.txt" in craton.error(f"COPY {TRIPS} TO 't/' (partition_by state)")


def test_object_stores_and_clusters(craton, bucket, make_cluster):
    cluster = make_cluster()
    slashed = f"(SELECT n, year::text AS year, state || '/ é' AS state, geometry FROM {TRIPS})"
    craton.run("sql", f"COPY {slashed} TO 'in/' (file_rows 2000)")
    totals = craton.rows(TOTALS.format("'in'"))
    for target in ["t/", f"{bucket}/t/"]:
        copy = f"COPY 'in' TO '{target}' (partition_by 'year, state'"
        assert cluster.rows(f"{copy})") == [(6000,)]
        assert craton.rows(TOTALS.format(f"'{target}'")) == totals
        assert cluster.rows(TOTALS.format(f"'{target}' WHERE year = '2031'")) == totals[2:4]
        assert cluster.rows(f"{copy}, append)") == [(6000,)]
        assert craton.value(f"SELECT count(*) FROM '{target}'") == 12000


@pytest.fixture
def only_2031_is_sound(craton):
    craton.run("sql", f"COPY {TRIPS} TO 't/' (partition_by 'year, state')")
    for path in data_files("t/year=2030") + data_files("t/year=2032"):
        Path(path).write_text("damaged")


@pytest.mark.usefixtures("only_2031_is_sound")
def test_planning_opens_no_file_that_is_ruled_out(craton):
    for query in [
        "FROM 't' WHERE year = 2031 AND n >= 0",
        "FROM 't/**/*.parquet' x WHERE x.YEAR BETWEEN 2031 AND 2031",
        "FROM read_parquet('t') WHERE year % 3 = 0 AND (state = 'A' OR (state = 'B' AND n > 0))",
        "FROM (SELECT * FROM 't') x WHERE year IN (2031, 1999)",
        "FROM range(1) r JOIN 't' x ON x.year = 2031",
        "FROM (WITH c AS (SELECT * FROM 't') SELECT n FROM c WHERE year::text LIKE '%1') x",
    ]:
        assert craton.value(f"SELECT count(*) {query}") == 2000, query
    assert "2000 rows" in craton.run("convert", "t", "a.parquet", "--where=year = 2031").stderr
    for query in [
        "WHERE year = 2031 OR n = 0",
        "WHERE year + random() < 2032",
        "x(year) WHERE year = 2031",
    ]:
        assert "damaged" in craton.error(f"SELECT count(*) FROM 't' {query}")


def test_a_condition_on_a_view_reaches_its_files(craton):
    """The column that only 2030 has would be listed if its file were opened."""
    craton.run("sql", "SELECT 1 AS n, 2 AS rare", "-o", "t/year=2030/a.parquet")
    craton.run("sql", "SELECT 3 AS n", "-o", "t/year=2031/a.parquet")
    script = "CREATE VIEW v AS SELECT * FROM 't'; SELECT * FROM v WHERE year = 2031"
    assert craton.records(script) == [{"n": 3, "year": 2031}]
    assert craton.rows("SELECT n, rare FROM 't' WHERE year = 2031") == [(3, None)]


def test_pruning_changes_no_answer(craton, duck):
    duck.sql(
        "COPY (SELECT range AS n, nullif(range % 4, 3) AS k FROM range(12)) "
        "TO 't' (FORMAT parquet, PARTITION_BY (k))"
    )
    table = "'t/**/*.parquet'"
    for query in [
        f"FROM {table} WHERE k IS NULL",
        f"FROM {table} WHERE k = 9",
        f"FROM {table} WHERE NOT (k = 1 AND n > 4)",
        f"FROM {table} a, {table} b WHERE a.k = 1 AND b.k = 2",
        f"FROM {table} a, {table} b WHERE a.k = 1",
        f"FROM range(12) r(m) LEFT JOIN {table} ON m = n WHERE k IS NULL",
        f"FROM {table} RIGHT JOIN range(12) r(m) ON m = n WHERE k IS NULL",
        f"FROM {table} LEFT JOIN range(12) r(m) ON m = n AND k = 1",
        f"FROM (SELECT * FROM {table} ORDER BY n LIMIT 5) x WHERE k = 1",
        f"FROM (SELECT * REPLACE (n AS k) FROM {table}) x WHERE k = 1",
        f"FROM (SELECT *, count(*) OVER () AS c FROM {table}) x WHERE k = 1 AND c = 12",
        f"FROM {table} WHERE k = 1 AND n < (SELECT count(*) - 3 FROM {table})",
    ]:
        count = f"SELECT count(*) {query}"
        assert craton.rows(count) == duck.sql(count).fetchall(), query
    craton.run("sql", "SELECT 1 AS k", "-o", "u/k=2/a.parquet")
    craton.run("sql", "SELECT 1 AS k", "-o", "u/k=1/a.parquet")
    assert craton.value("SELECT count(*) FROM 'u' WHERE k = 1") == 2


def test_geoparquet_2(craton, duck, plots):
    plots.to_parquet("in.parquet")
    craton.run("sql", "COPY 'in.parquet' TO 'a.parquet' (geoparquet_version '2.0')")
    file = pyarrow.parquet.ParquetFile("a.parquet")
    assert json.loads(file.metadata.metadata[b"geo"])["version"] == "2.0.0"
    column = file.schema.names.index("geometry")
    assert file.schema.column(column).logical_type.type == "GEOMETRY"
    assert file.metadata.row_group(0).column(column).geo_statistics.ymax == 7e5
    again = geopandas.read_parquet("a.parquet")
    assert again.crs == plots.crs and again.geometry.equals(plots.geometry)
    areas = duck.sql("SELECT ST_Area(geometry) FROM 'a.parquet'").fetchall()
    assert [area for (area,) in areas] == pytest.approx(list(plots.area))

    craton.run(
        "sql",
        "COPY (SELECT 'POINT M (1 2 3)'::geometry AS g) TO 'm.parquet' (GEOPARQUET_VERSION 'V2')",
    )
    geo = json.loads(pyarrow.parquet.read_metadata("m.parquet").metadata[b"geo"])
    assert geo["columns"]["g"]["geometry_types"] == ["Point M"]
    assert craton.rows("SELECT ST_M(g), ST_SRID(g) FROM 'm.parquet'") == [(3, 0)]
