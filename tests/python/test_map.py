"""`craton map`, judged by the pixels of its pictures."""

import numpy
import pyarrow
import pyarrow.parquet
import pytest
import shapely
from PIL import Image

WHITE = (255, 255, 255)
# Ten pixels to a unit, from the top left corner.
SQUARE = ("--extent", "0,0,40,40", "--width", 400, "--height", 400)


@pytest.fixture
def draw(craton):
    def draw(*words):
        craton.run("map", *words, "-o", "map.png")
        return numpy.asarray(Image.open("map.png").convert("RGB")).astype(int)

    return draw


def at(picture, x, y):
    return tuple(picture[int((40 - y) * 10), int(x * 10)])


def boxes(*values):
    rows = (f"({value}, ST_MakeEnvelope({x}0, 0, {x + 1}0, 10))" for x, value in enumerate(values))
    return f"SELECT * FROM (VALUES {', '.join(rows)}) t(v, geometry)"


def write_points(count):
    """A dense spot at (10, 30) in a thin cloud over the left half."""
    random = numpy.random.default_rng(1)
    spot = random.normal([10, 30], 0.5, (count // 2, 2))
    x, y = numpy.vstack([spot, random.uniform([1, 1], [20, 39], (count // 2, 2))]).T
    table = pyarrow.table({"x": x, "y": y, "wkb": shapely.to_wkb(shapely.points(x, y))})
    pyarrow.parquet.write_table(table, "points.parquet", row_group_size=20_000)


@pytest.mark.parametrize("count", [60_000, 300_000])
def test_density_is_darkest_where_points_are_thickest(draw, count):
    write_points(count)
    picture = draw("SELECT ST_Point(x, y) FROM 'points.parquet'", *SQUARE)
    cloud = picture[250:350, 50:150].sum(axis=2).mean()
    assert sum(at(picture, 10, 30)) < 100 < cloud < 750
    assert (picture[:400, 202:] == 255).all()
    assert (picture[400:] != 255).any(), "the legend"


def test_density_is_the_same_from_wkb_and_on_any_threads(draw):
    write_points(240_000)
    view = "CREATE VIEW p AS SELECT x, ST_Point(x, y) AS g FROM 'points.parquet'"
    built = draw(f"{view}; SELECT * FROM p WHERE x < 99", "--threads", 1, "--width", 300)
    stored = draw("SELECT ST_GeomFromWKB(wkb) FROM 'points.parquet'", "--width", 300)
    assert (built == stored).all()


def test_few_points_are_dots_and_bad_ones_are_passed_over(craton, draw):
    rows = "(5.0, 35.0), (30, 10), (NULL, 1), ('NaN'::double, 2), (1, 'inf'::double), (90, 5)"
    sql = f"SELECT ST_Point(x, y) FROM (VALUES {rows}) t(x, y)"
    picture = draw(sql, *SQUARE)
    assert WHITE not in (at(picture, 5, 35), at(picture, 30.2, 10))
    assert at(picture, 5, 5) == WHITE
    assert "3 geometries" in craton.run("map", sql, "-o", "map.png").stderr


def test_the_only_number_makes_a_choropleth(draw):
    picture = draw(boxes(1, 5, 9, "NULL"), *SQUARE)
    low, middle, high, missing = (at(picture, x, 5) for x in (5, 15, 25, 35))
    assert sum(WHITE) > sum(low) > sum(middle) > sum(high)
    assert missing != WHITE and max(missing) - min(missing) < 12
    legend = picture[400:].reshape(-1, 3)
    for color in (low, middle, high, missing):
        assert abs(legend - color).sum(axis=1).min() < 6


def test_text_makes_categories(draw):
    picture = draw(boxes("'a'", "'b'", "'a'"), "--color", "V", *SQUARE)
    assert at(picture, 5, 5) == at(picture, 25, 5) != at(picture, 15, 5)


def test_layers_holes_and_lines(draw):
    holed = "POLYGON((0 0, 40 0, 40 40, 0 40, 0 0), (10 10, 20 10, 20 20, 10 20, 10 10))"
    # Its ends are too far away for single precision.
    line = "LINESTRING(-1e12 -999999999995, 1e12 1000000000005)"
    picture = draw(f"SELECT '{holed}'::geometry", f"SELECT '{line}'::geometry", *SQUARE)
    assert at(picture, 17, 12) == WHITE != at(picture, 30, 5)
    assert sum(at(picture, 25, 30)) < sum(at(picture, 30, 5)) - 100


def test_shapes_too_many_to_hold_are_drawn_in_a_second_pass(draw):
    # 80 MB of vertices.
    shape = "ST_Segmentize(ST_MakeEnvelope(i % 4 * 10, 0, i % 4 * 10 + 10, 10), 0.0008)"
    many = draw(f"SELECT i % 4 AS v, {shape} FROM range(100) t(i)", *SQUARE)
    few = draw(boxes(0, 1, 2, 3), *SQUARE)
    assert all(at(many, x, 5) == at(few, x, 5) != WHITE for x in (5, 15, 25, 35))


def test_geography_takes_the_short_way(draw):
    line = "SELECT 'LINESTRING(170 0, -170 0)'::geography"
    picture = draw(line, "--extent", "-180,-90,180,90", "--width", 720)[170:190]
    assert (picture[:, 10] != 255).any() and (picture[:, 710] != 255).any()
    assert (picture[:, 30:690] == 255).all()


def test_degrees_keep_their_shape_and_can_be_projected(craton, draw):
    (craton.folder / "towns.csv").write_text("lon,lat\n0,55\n20,65\n")
    rows, columns = numpy.nonzero(draw("towns.csv", "--height", 500)[:500, :, 2] < 128)
    assert numpy.ptp(columns) / numpy.ptp(rows) == pytest.approx(1, abs=0.02)
    window = ("--extent", "-2e5,7.2e6,2e5,7.6e6", "--width", 400, "--height", 400)
    assert tuple(draw("towns.csv", "--to-crs", 3857, *window)[238, 200]) != WHITE


def test_a_late_misfit_in_a_text_file_is_planned_for(craton):
    rows = [f"{row % 90},1,{row}" for row in range(300_000)]
    rows[170_001] = "1,1,many"
    (craton.folder / "late.csv").write_text("\n".join(["lon,lat,n", *rows]))
    sql = "SELECT geometry FROM 'late.csv' WHERE n IS NOT NULL"
    assert "300000 geometries" in craton.run("map", sql, "-o", "map.png").stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["SELECT 1 AS a"], "no geometry"),
        (["SELECT 'POINT EMPTY'::geometry"], "nothing to draw"),
        (["SELECT ST_Point(1, 2)", "--color", "height"], "no column height"),
        (["SELECT ST_Point(1, 2)", "--to-crs", "3857"], "unknown CRS"),
        (["SELECT ST_Point(1, 2)", "--extent", "3,3,1,1"], "no area"),
        (["SELECT ST_Point(1, 2)", "--width", "100000"], "100 to 8000"),
        (["SELECT ST_Point(1 / (i - 5), 2) FROM range(9) t(i)"], "division by zero"),
    ],
)
def test_a_failure_leaves_the_old_picture(craton, words, cause):
    old = craton.folder / "map.png"
    old.write_text("old")
    assert cause in craton.fails("map", *words, "-o", "map.png")
    assert old.read_text() == "old"
