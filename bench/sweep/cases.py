"""One call of each function. Aliases, and what is the same call with other constants, are left out.

The columns are those of `Shapes`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Self

from bench.data.shapes import Shapes

SHAPES = {
    "points": Shapes(vertices=1, count=400_000),
    "small": Shapes(vertices=10, count=100_000),
    "large": Shapes(vertices=500, count=4_000),
}
POINTS, POLYGONS, ALL = ("points",), ("small", "large"), tuple(SHAPES)


class Cost(Enum):
    """A call runs on one row in this many, so that each takes some tens of milliseconds."""

    LIGHT = 1
    MEDIUM = 8
    HEAVY = 64
    EXTREME = 512


@dataclass(frozen=True)
class Case:
    call: str
    cost: Cost
    shapes: tuple[str, ...]
    spellings: Mapping[str, str] = field(default_factory=dict)
    """For the peers that spell the call another way."""
    is_aggregate: bool = False
    gives_rows: bool = False

    @property
    def name(self) -> str:
        return self.call.partition("(")[0]

    def spelled(self, **spellings: str) -> Self:
        return replace(self, spellings=spellings)

    def sample_sql(self, engine: str, table: str, number: int) -> str:
        """Gives the first few results as `v`, each with its row as `k` and with `number` as `n`."""
        call = self.spellings.get(engine, self.call)
        if self.is_aggregate:
            rows = f"FROM {table} WHERE id < 32 GROUP BY id - id % 16"
            return f"SELECT {number} AS n, min(id) AS k, {call} AS v {rows}"
        return f"SELECT {number} AS n, id AS k, {call} AS v FROM {table} WHERE id < 6"

    def sql(self, engine: str, table: str) -> str:
        """Counts the results that are not NULL, which adds little to the time of making them."""
        call = self.spellings.get(engine, self.call)
        if self.is_aggregate:
            grouped = f"SELECT {call} AS v FROM {table} GROUP BY id - id % 16"
            return f"SELECT count(v) AS n FROM ({grouped})"
        if self.gives_rows:
            return f"SELECT count(v) AS n FROM (SELECT {call} AS v FROM {table})"
        return f"SELECT count({call}) AS n FROM {table}"


def _each(cost: Cost, shapes: tuple[str, ...], form: str, names: str) -> list[Case]:
    return [Case(f"ST_{name}({form})", cost, shapes) for name in names.split()]


def _calls(cost: Cost, shapes: tuple[str, ...], *calls: str) -> list[Case]:
    return [Case(call, cost, shapes) for call in calls]


LIGHT, MEDIUM, HEAVY, EXTREME = Cost
WORLD = "ST_MakeEnvelope(-180, -90, 180, 90)"
TILE = "ST_MakeEnvelope(x - 0.1, y - 0.1, x + 0.05, y + 0.05)"

PARTS: dict[str, list[Case]] = {
    "constructors": [
        *_each(LIGHT, POINTS, "x, y", "Point MakePoint GeogPoint"),
        *_each(LIGHT, POINTS, "x, y, x", "PointZ PointM"),
        *_calls(
            LIGHT,
            POINTS,
            "ST_PointZM(x, y, x, y)",
            "ST_MakeEnvelope(x, y, x + 1, y + 1)",
            "ST_MakeLine(g, h)",
            "ST_TileEnvelope(20, CAST(id AS INTEGER), 7)",
        ),
        Case("ST_MakePolygon(line)", LIGHT, POLYGONS),
        Case("ST_Collect([g, h])", LIGHT, ALL),
    ],
    "encodings": [
        *_each(LIGHT, ALL, "g", "AsBinary AsEWKB"),
        *_each(MEDIUM, ALL, "g", "AsText AsGeoJSON AsHEXWKB"),
        *_each(LIGHT, ALL, "wkb", "GeomFromWKB GeomFromEWKB"),
        *_each(MEDIUM, ALL, "wkt", "GeomFromText GeomFromEWKT"),
        *_calls(MEDIUM, ALL, "ST_GeomFromHEXWKB(hex)", "ST_GeomFromGeoJSON(json)"),
        Case("ST_AsSVG(g, 0, 6)", MEDIUM, ALL).spelled(duckdb="ST_AsSVG(g, false, 6)"),
        *_calls(LIGHT, POINTS, "ST_GeoHash(g, 10)", "ST_QuadKey(g, 12)"),
        Case(f"ST_Hilbert(g, {WORLD})", LIGHT, ALL).spelled(
            duckdb=f"ST_Hilbert(g, ST_Extent({WORLD}))"
        ),
        Case(f"ST_AsMVTGeom(g, {TILE})", HEAVY, ALL).spelled(
            duckdb=f"ST_AsMVTGeom(g, ST_Extent({TILE}))"
        ),
    ],
    "accessors": [
        *_each(LIGHT, POINTS, "g", "X Y"),
        *_each(LIGHT, ALL, "g", "XMin XMax YMin YMax Envelope NPoints NumGeometries Dimension"),
        *_each(LIGHT, ALL, "g", "GeometryType IsEmpty IsCollection HasZ HasM ZMFlag"),
        *_each(LIGHT, POLYGONS, "g", "NRings NumInteriorRings ExteriorRing"),
        *_each(LIGHT, POLYGONS, "line", "StartPoint EndPoint IsClosed NumPoints"),
        *_each(LIGHT, POLYGONS, "measured", "MMin MMax"),
        *_each(MEDIUM, ALL, "g", "Boundary Points"),
        Case("ST_Dump(g)", MEDIUM, ALL, gives_rows=True),
        *_calls(LIGHT, ALL, "ST_GeometryN(g, 1)", "ST_CollectionExtract(g)", "ST_Expand(g, 1.0)"),
        Case("ST_PointN(line, 3)", LIGHT, POLYGONS),
    ],
    "editors": [
        *_each(LIGHT, ALL, "g", "Reverse FlipCoordinates Force2D Multi"),
        *_each(LIGHT, ALL, "g, 1.0", "Force3D Force3DM Rotate RotateX RotateY"),
        *_each(LIGHT, ALL, "g, 2.0, 3.0", "Translate Scale Force4D"),
        *_calls(
            LIGHT,
            ALL,
            "ST_Affine(g, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0)",
            "ST_TransScale(g, 1.0, 2.0, 3.0, 4.0)",
        ),
        *_each(MEDIUM, POLYGONS, "g", "Normalize RemoveRepeatedPoints"),
        *_each(MEDIUM, POLYGONS, "g, 0.01", "Segmentize Simplify"),
        *_each(HEAVY, POLYGONS, "g, 0.01", "SimplifyPreserveTopology"),
        *_calls(HEAVY, ALL, "ST_ReducePrecision(g, 0.001)"),
        Case("ST_Snap(g, h, 0.001)", EXTREME, ALL),
    ],
    "measures": [
        *_each(LIGHT, POLYGONS, "g", "Area Perimeter"),
        *_calls(LIGHT, ALL, "ST_Centroid(g)"),
        Case("ST_Length(line)", LIGHT, POLYGONS),
        *_calls(LIGHT, POINTS, "ST_Azimuth(g, h)", "ST_Distance(g, h)", "ST_DWithin(g, h, 0.1)"),
        *_calls(HEAVY, POLYGONS, "ST_Distance(g, h)", "ST_DWithin(g, h, 0.01)"),
        *_each(HEAVY, ALL, "g, h", "ClosestPoint ShortestLine LongestLine MaxDistance"),
        Case("ST_HausdorffDistance(g, h)", EXTREME, ALL),
        *_each(HEAVY, POLYGONS, "g", "MinimumClearance MinimumClearanceLine"),
        *_each(MEDIUM, POLYGONS, "line, 0.3", "LineInterpolatePoint"),
        *_calls(
            MEDIUM,
            POLYGONS,
            "ST_LineInterpolatePoints(line, 0.1, true)",
            "ST_LineLocatePoint(line, p)",
            "ST_LineSubstring(line, 0.2, 0.7)",
            "ST_LocateAlong(measured, 0.33)",
            "ST_LocateBetween(measured, 0.22, 0.77)",
            "ST_InterpolatePoint(measured, p)",
        ),
    ],
    "globe": [
        Case("ST_Transform(g, 'EPSG:4326', 'EPSG:5070')", MEDIUM, ALL).spelled(
            duckdb="ST_Transform(g, 'EPSG:4326', 'EPSG:5070', always_xy := true)"
        ),
        # DuckDB takes latitude first here, so it is given what is flipped already.
        *(
            Case(f"ST_{name}({', '.join(columns)})", cost, shapes).spelled(
                duckdb=f"ST_{name}({', '.join(f'flipped_{column}' for column in columns)})"
            )
            for name, columns, cost, shapes in [
                ("Distance_Sphere", ["g", "h"], LIGHT, POINTS),
                ("Area_Spheroid", ["g"], HEAVY, POLYGONS),
                ("Perimeter_Spheroid", ["g"], HEAVY, POLYGONS),
                ("Length_Spheroid", ["line"], HEAVY, POLYGONS),
            ]
        ),
        Case("ST_Distance_Spheroid(g, h)", MEDIUM, POINTS).spelled(
            duckdb="ST_Distance_Spheroid(flipped_g::POINT_2D, flipped_h::POINT_2D)"
        ),
    ],
    "predicates": [
        *_each(MEDIUM, POINTS, "g, h", "Intersects Equals"),
        *_each(HEAVY, POLYGONS, "g, h", "Intersects Disjoint Contains ContainsProperly Within"),
        *_each(HEAVY, POLYGONS, "g, h", "Covers CoveredBy Touches Overlaps Equals Relate"),
        Case("ST_Crosses(g, line)", HEAVY, POLYGONS),
        *_each(MEDIUM, ALL, "g", "IsValid IsValidReason IsSimple"),
        Case("ST_IsRing(line)", MEDIUM, POLYGONS),
    ],
    "overlay": [
        *_each(HEAVY, ALL, "g, h", "Intersection Union Difference SymDifference"),
        *_each(HEAVY, ALL, "g", "UnaryUnion MakeValid"),
        Case("ST_Buffer(g, 0.01)", HEAVY, ALL),
    ],
    "processing": [
        *_each(MEDIUM, ALL, "g", "ConvexHull PointOnSurface"),
        *_each(HEAVY, POLYGONS, "g", "MinimumRotatedRectangle DelaunayTriangles"),
        *_each(HEAVY, POLYGONS, "line", "Node LineMerge BuildArea"),
        *_calls(
            EXTREME,
            POLYGONS,
            "ST_ConcaveHull(g, 0.3, false)",
            "ST_VoronoiDiagram(g)",
            "ST_MaximumInscribedCircle(g, 0.001)",
        ),
        Case("ST_Polygonize([line])", HEAVY, POLYGONS).spelled(sedonadb="ST_Polygonize(line)"),
    ],
    "aggregates": [
        replace(case, is_aggregate=True)
        for case in [
            Case("ST_Envelope_Agg(g)", LIGHT, ALL),
            Case("ST_Collect_Agg(g)", LIGHT, ALL).spelled(duckdb="ST_Collect(array_agg(g))"),
            Case("ST_ConvexHull_Agg(g)", MEDIUM, ALL).spelled(
                duckdb="ST_ConvexHull(ST_Collect(array_agg(g)))"
            ),
            Case("ST_MakeLine_Agg(g ORDER BY x)", LIGHT, POINTS).spelled(
                duckdb="ST_MakeLine(array_agg(g ORDER BY x))"
            ),
            *_each(MEDIUM, ALL, "g", "Union_Agg Intersection_Agg"),
            Case("ST_Polygonize_Agg(line)", HEAVY, POLYGONS).spelled(
                duckdb="ST_Polygonize(array_agg(line))"
            ),
            *_each(HEAVY, POLYGONS, "g", "CoverageUnion_Agg CoverageInvalidEdges_Agg"),
            Case("ST_CoverageSimplify_Agg(g, 0.01)", HEAVY, POLYGONS),
            Case("ST_AsMVT(named_struct('g', g, 'x', x))", MEDIUM, POINTS).spelled(
                duckdb="ST_AsMVT(struct_pack(g, x))"
            ),
        ]
    ],
}

# The functions whose values no peer is expected to confirm, and why.
KNOWN_DIFFERENCES = {
    "ST_AsMVT": "DuckDB gives the layer another default name, and orders the fields another way",
    "ST_AsMVTGeom": "DuckDB does not round the vertices that clipping makes",
    "ST_ConcaveHull": "Craton's covers the polygon, as PostGIS's does, and not only its vertices",
    "ST_Distance_Sphere": "DuckDB's sphere has a radius of 6,371,000 m",
    "ST_Dump": "The peers give one list, and Craton a row for each part",
    "ST_LineInterpolatePoints": "DuckDB sometimes leaves out the line's end",
    "ST_LocateAlong": "DuckDB's point is not on the segment that has the measure",
    "ST_Simplify": "The peers may drop a ring's first vertex, which Craton keeps as PostGIS does",
}
