"""The lazy frame, against GeoPandas."""

import re

import geopandas
import numpy as np
import pytest
import shapely

import craton

PAIR = ("id_left", "id_right")


def rows(frame, *columns):
    table = frame.to_pandas() if isinstance(frame, craton.Frame) else frame
    return sorted(map(tuple, table[list(columns)].astype(object).fillna(-1).to_numpy().tolist()))


@pytest.mark.parametrize("how", ["inner", "left", "right"])
@pytest.mark.parametrize("predicate", ["intersects", "within", "dwithin"])
def test_sjoin_gives_the_rows_and_columns_of_geopandas(db, scatter, zones, how, predicate):
    points, terms = scatter(20 if how == "right" else 9000), {"how": how, "predicate": predicate}
    terms["distance"] = 15 if predicate == "dwithin" else None
    ours, theirs = (
        db.read(points).sjoin(zones, **terms).to_geopandas(),
        points.sjoin(zones, **terms),
    )
    assert set(ours.columns) == set(theirs.columns) - {"index_left", "index_right"}
    ours["wkt"], theirs["wkt"] = ours.geometry.to_wkt(), theirs.geometry.to_wkt()
    assert rows(ours, "id_left", "id_right", "wkt") == rows(theirs, "id_left", "id_right", "wkt")
    assert ours.crs == points.crs


@pytest.mark.parametrize("predicate", ["overlaps", "contains", "covered_by", "contains_properly"])
def test_sjoin_of_polygons(db, zones, predicate):
    others = zones.assign(geometry=zones.buffer(np.resize([-30, 30], len(zones))))
    ours, theirs = (left.sjoin(others, predicate=predicate) for left in (db.read(zones), zones))
    assert rows(ours, *PAIR) == rows(theirs, *PAIR) != []


def test_semi_and_anti_joins_part_the_rows(db, scatter, zones):
    points = scatter(500)
    inside = points.intersects(zones.union_all())
    for how, wanted in [("semi", inside), ("anti", ~inside)]:
        kept = db.read(points).sjoin(zones, how)
        assert (kept.columns, rows(kept, "id")) == (["id", "geometry"], rows(points[wanted], "id"))


def test_sjoin_on_an_attribute_with_own_suffixes(db, scatter, zones):
    points = scatter(500).assign(kind="park")
    terms = {"on_attribute": "kind", "lsuffix": "a", "rsuffix": "b"}
    ours, theirs = db.read(points).sjoin(zones, **terms), points.sjoin(zones, **terms)
    assert rows(ours, "id_a", "id_b", "kind") == rows(theirs, "id_a", "id_b", "kind")


@pytest.mark.parametrize(
    ("homes", "shops", "k", "memory"),
    [(9000, 50, 1, "auto"), (9000, 50, 3, "auto"), (2, 9000, 8500, "auto"), (900, 900, 4, "32KB")],
)
def test_nearest_gives_distance_and_rank(db, scatter, homes, shops, k, memory):
    homes, shops = scatter(homes), scatter(shops, seed=5)
    db.sql("SET craton.join_memory = $1", [memory])
    found = db.read(homes).nearest(shops, k).to_geopandas().sort_values(["id_left", "rank"])
    assert list(found.columns) == ["id_left", "geometry", "id_right", "distance", "rank"]
    apart = shapely.distance(homes.geometry.to_numpy()[:, None], shops.geometry.to_numpy())
    assert found["id_right"].tolist() == np.argsort(apart)[:, :k].ravel().tolist()
    assert found["distance"].to_numpy() == pytest.approx(np.sort(apart)[:, :k].ravel())
    assert found["rank"].tolist() == [*range(1, k + 1)] * len(homes)


@pytest.mark.parametrize("how", ["inner", "left"])
def test_nearest_within_a_distance(db, scatter, how):
    homes, shops = scatter(300), scatter(20, seed=5)
    homes.loc[7, "geometry"] = None
    ours = db.read(homes).nearest(shops, how=how, max_distance=80)
    theirs = homes.sjoin_nearest(shops, how=how, max_distance=80)
    assert rows(ours, *PAIR) == rows(theirs, *PAIR)
    several = db.read(homes).nearest(shops, 20, how=how, max_distance=80)
    near = homes.sjoin(shops, how=how, predicate="dwithin", distance=80)
    assert rows(several, *PAIR) == rows(near, *PAIR)


def test_nearest_on_longitude_and_latitude_is_in_metres(db):
    here = db.sql("SELECT ST_Point(179.5, 0, 4326) AS geometry")
    there = db.sql("SELECT x, ST_Point(x, 0, 4326) AS geom FROM (VALUES (-179.5), (177.0)) t(x)")
    [found] = here.nearest(there).drop("geometry").to_arrow_table().to_pylist()
    assert found == {"x": -179.5, "distance": pytest.approx(111319.49), "rank": 1}
    assert here.nearest(there, 2, max_distance="120 km").count() == 1


def test_steps_after_nearest_see_its_distance_and_rank(db, scatter):
    homes = scatter(200)
    homes.loc[7, "geometry"] = None
    found = db.read(homes).nearest(scatter(20, seed=5), 3, how="left")
    whole = found.to_pandas()
    assert rows(found.filter("rank IS NULL"), "id_left", "distance") == [(7, -1)]
    some = whole.query("rank == 2 and distance > 100")
    assert rows(found.filter("rank = 2 AND distance > 100"), *PAIR) == rows(some, *PAIR) != []
    furthest = found.select("distance").sort_values("distance", False).head(1).to_pandas()
    assert furthest["distance"].item() == whole["distance"].max()
    assert rows(found.groupby("rank").size(), "rank", "size")[1:] == [(1, 199), (2, 199), (3, 199)]
    again = found.nearest(homes, distance_col="gap", rank_col=None)
    assert rows(again, *PAIR, "rank") == rows(whole.dropna(), *PAIR, "rank")


def test_equally_near_rows_have_the_same_ranks_in_any_order(db):
    centre = db.sql("SELECT ST_Point(0, 0) AS geometry")
    ring = "SELECT unnest($1) AS n, ST_Point(1, 0) AS geometry"
    one, other = (centre.nearest(db.sql(ring, [list(names)]), 9) for names in ("abc", "cab"))
    assert rows(one, "rank", "n") == rows(other, "rank", "n")
    assert rows(one, "rank") == [(1,), (2,), (3,)]


def test_dissolve(db, zones):
    ours = db.read(zones).dissolve("kind", {"size": "sum"}).sort_values("kind").to_geopandas()
    theirs = zones.dissolve("kind", {"size": "sum"})
    assert ours["size"].tolist() == theirs["size"].tolist()
    assert ours.symmetric_difference(theirs, align=False).area.max() < 1e-6
    whole = db.read(zones).dissolve().to_geopandas()
    assert list(whole.columns) == ["geometry", "id", "kind", "size"]
    assert whole.area.item() == pytest.approx(zones.union_all().area)


def test_aggregates_have_the_names_of_pandas(db, zones):
    functions = ["count", "max", "mean", "median", "min", "nunique", "size", "std", "sum", "var"]
    named = {function: ("id", function) for function in functions}
    ours = db.read(zones).groupby("kind").agg(**named).sort_values("kind").to_pandas()
    assert ours[functions].to_numpy() == pytest.approx(
        zones.groupby("kind").agg(**named).to_numpy()
    )
    halves = db.read(zones).groupby("id < 10 AS is_low").size()
    assert rows(halves, "is_low", "size") == [(False, 30), (True, 10)]


def test_steps_keep_the_order_of_the_rows(db, scatter):
    points = scatter(40_000)
    moved = db.read(points).filter("id % $1 = 0", 3).assign(x="ST_X(geometry)").to_crs(4326)
    ours, theirs = moved.to_geopandas(), points[::3].to_crs(4326)
    assert ours["id"].tolist() == theirs["id"].tolist()
    assert ours["x"].tolist() == points.geometry.x[::3].tolist()
    assert ours.crs == theirs.crs
    assert ours.geometry.geom_equals_exact(theirs.geometry, 1e-4, align=False).all()
    assert moved.head(3).to_pandas()["id"].tolist() == [0, 3, 6]
    backwards = db.read(points).sort_values("id", False).filter("id % 2 = 0").select(n="id / 2")
    assert backwards.to_pandas()["n"].tolist() == list(range(19_999, -1, -1))
    assert backwards.head(2).to_pandas()["n"].tolist() == [19_999, 19_998]


def test_any_column_name_is_a_name(db, scatter):
    odd = 'a "b". c -- $1'
    frame = db.read(scatter(3).assign(**{odd: 7, "POP": 2})).rename({"geometry": "the.shape"})
    assert (frame.geometry_name, frame.crs) == ("the.shape", "EPSG:27700")
    assert rows(frame.select(odd, "pop * 2 AS twice"), odd, "twice") == [(7, 4)] * 3
    assert rows(frame.groupby(odd).agg({"POP": "sum"}), odd, "POP") == [(7, 6)]
    assert frame.assign(**{odd: "id"}).drop("POP").columns == ["id", "the.shape", odd]
    assert frame.nearest(frame[["the.shape", odd]], 2).count() == 6
    assert frame.dissolve(odd).to_geopandas().active_geometry_name == "the.shape"


def test_range_queries(db, scatter):
    points, disc = scatter(2000), shapely.Point(500, 500).buffer(90)
    frame = db.read(points)
    assert rows(frame.range_query((0, 0, 99, 250)), "id") == rows(points.cx[:99, :250], "id")
    assert rows(frame.range_query(disc, "within"), "id") == rows(points[points.within(disc)], "id")
    near = frame.range_query(disc.wkt, "dwithin", distance=40)
    assert rows(near, "id") == rows(points[points.dwithin(disc, 40)], "id")


@pytest.mark.parametrize("scheme", ["kdb", "str"])
def test_spatial_partitions_are_even_and_apart(db, scatter, scheme):
    cut = db.read(scatter(4000)).spatial_partition(4, scheme)
    cells = (
        cut.groupby("partition").agg(n="count(*)", geometry="ST_Extent(geometry)").to_geopandas()
    )
    assert cells["n"].tolist() == pytest.approx([1000] * 4, abs=2)
    assert cells.area.sum() == pytest.approx(cells.union_all().area)


def test_files_in_and_out(db, examples, tmp_path):
    airports = db.read(examples / "data/airports.csv", source_column="file")
    states = db.read([examples / "data/states.geojson"])
    assert airports.nearest(states, k=2).write(tmp_path / "o.parquet", covering=False) == 2 * 3376
    written = geopandas.read_parquet(tmp_path / "o.parquet").set_index(["iata", "rank"])
    assert written.loc[("JFK", 1), ["name_right", "distance"]].tolist() == ["New York", 0]


def test_a_misleading_sample_of_a_file_is_made_good(db, tmp_path):
    lines = ["v", *["1"] * 400_000, "late", *["1"] * 400_000]
    (tmp_path / "v.csv").write_text("\n".join(lines))
    counts = db.read(tmp_path / "v.csv").groupby("v").size()
    assert rows(counts, "v", "size") == [("1", 800_000), ("late", 1)]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda frame: frame.filter("nope > 1"), "the columns are id, geometry"),
        (lambda frame: frame.drop("nope"), "there is no column nope"),
        (lambda frame: frame.set_geometry("id"), "is no geometry"),
        (lambda frame: frame.select("id").to_crs(4326), "no geometry column"),
        (lambda frame: frame.sjoin(frame.to_crs(4326)), "EPSG:27700.*EPSG:4326"),
        (lambda frame: frame.nearest(frame.to_crs(4326)), "ST_Transform"),
        (lambda frame: frame.sjoin(frame, predicate="near"), "they are intersects"),
        (lambda frame: frame.sjoin(frame, predicate="dwithin"), "needs a distance"),
        (lambda frame: frame.sjoin(frame, how="outer"), "inner, left"),
        (lambda frame: frame.sjoin(frame, lsuffix="", rsuffix=""), "two columns named id"),
        (lambda frame: frame.assign(rank="1").nearest(frame), "column rank already"),
        (lambda frame: frame.spatial_partition(2, "hex"), "kdb, quadtree"),
    ],
)
def test_a_mistake_is_found_where_it_is_made(db, scatter, mistake, message):
    with pytest.raises(craton.PlanError, match=message):
        mistake(db.read(scatter(5)))


def test_groups_of_a_sorted_frame_take_its_order(db, scatter):
    points = scatter(20_000).assign(kind=np.arange(20_000) % 7)
    points["x"] = points.geometry.x
    by_x = points.sort_values("x", ascending=False)
    ends = {"start": ("id", "first"), "end": ("id", "last")}
    expected = rows(by_x.groupby("kind").agg(**ends).reset_index(), "kind", *ends)
    frame = db.read(points).sort_values("x", np.False_)
    for later in (frame, frame.drop("x"), frame.assign(x="-x").filter("id >= 0").limit(20_000)):
        assert rows(later.groupby("kind").agg(**ends), "kind", *ends) == expected
    first = frame.limit(200).dissolve("kind")
    assert rows(first, "kind", "id") == [(kind, start) for kind, start, _ in expected]
    track = frame.agg(line="ST_MakeLine(geometry)", own="first_value(id ORDER BY id) + 1")
    [(line, own)] = track.to_geopandas().to_numpy()
    assert (line, own) == (shapely.LineString(by_x.geometry), 1)


def test_a_box_or_a_renaming_that_cannot_be_meant_is_refused(db, scatter):
    frame = db.read(scatter(5))
    with pytest.raises(ValueError, match="antimeridian"):
        frame.range_query((170, 0, -170, 5))
    with pytest.raises(craton.PlanError, match="two columns named geometry"):
        frame.rename({"id": "geometry"})


@pytest.mark.filterwarnings("ignore:the GPU is")
def test_the_device_of_a_connection_runs_its_joins(scatter, zones):
    query = "SELECT count(*) FROM points p JOIN zones z ON ST_Contains(z.geometry, p.geometry)"
    tables = {"points": scatter(5000), "zones": zones}
    for device in ("cpu", "gpu"):
        db = craton.connect(device=device)
        [count] = db.sql(query, **tables).to_pandas().iloc[0]
        assert count == len(tables["points"].sjoin(zones, predicate="within"))
        [plan] = db.sql(f"EXPLAIN ANALYZE {query}", **tables).to_pandas()["plan"]
        assert bool(re.search(r"rows_on_gpu[^=]*=[1-9]", plan)) == (device == "gpu"), plan
    with pytest.raises(craton.CratonError, match="auto"):
        craton.connect(device="abacus")
