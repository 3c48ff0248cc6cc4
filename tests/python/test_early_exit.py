"""`EXISTS` where rows have hundreds of matches: the answers of the whole join, for less work."""

import re

import pytest

# Each table has a crowd in which all match, a few rows that match nothing, and a NULL.
TABLES = """CREATE TABLE many AS SELECT n AS id, CASE WHEN n <> 7
        THEN ST_Point(n % 31 + (n % 97 = 0)::int * 500, n % 17) END AS g FROM range(6000) t(n);
    CREATE TABLE few AS SELECT n AS id, CASE WHEN n <> 7
        THEN ST_Translate(ST_MakeEnvelope(-1, -1, 40 + n, 20), 0, (n % 50 = 0)::int * 900) END AS g
        FROM range(300) t(n);"""


@pytest.mark.parametrize("outer, inner", [("many", "few"), ("few", "many")])
@pytest.mark.parametrize(
    "condition",
    [
        "ST_Intersects(a.g, b.g)",
        "ST_DWithin(a.g, b.g, 2)",
        "ST_Intersects(a.g, b.g) AND (a.id + b.id) % 3 = 0 AND a.id % 11 + b.id % 2 > 1",
    ],
)
def test_exists_stops_at_the_first_match(craton, outer, inner, condition):
    exists = f"EXISTS (SELECT 1 FROM {inner} b WHERE {condition})"
    pairs = f"SELECT DISTINCT a.id FROM {outer} a JOIN {inner} b ON {condition}"
    sql = f"""{TABLES} SELECT
        (SELECT array_agg(id ORDER BY id) FROM ({pairs})) AS expected,
        (SELECT array_agg(id ORDER BY id) FROM {outer} a WHERE {exists}) AS semi,
        (SELECT array_agg(id ORDER BY id) FROM {outer} a WHERE id < 0 OR {exists}) AS mark,
        (SELECT array_agg(id ORDER BY id) FROM {outer} a WHERE NOT {exists}) AS anti"""
    expected, semi, mark, anti = craton.rows(sql)[-1]
    assert semi == mark == expected
    assert sorted(semi + anti) == list(range(6000 if outer == "many" else 300))
    assert len(anti) > 1

    explain = f"{TABLES} EXPLAIN ANALYZE SELECT id FROM {outer} a WHERE {exists}"
    plan = craton.run("sql", "--threads", 1, explain).stdout
    number, unit = re.search(r"candidates=([\d.]+) ?([KM]?)", plan).groups()
    assert float(number) * {"": 1, "K": 1e3, "M": 1e6}[unit] < 6000 * 300 / 3
