"""A lazy column of geometries, with the methods of a GeoSeries."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal

from craton._expressions import Expression, Sql, Value
from craton._library import optional
from craton._operators import constant, double, present
from craton._values import crs_text
from craton._watcher import warn
from craton.column import Column
from craton.errors import UnsupportedError

if TYPE_CHECKING:
    import geopandas

    from craton.frame import Frame

# Shapely's numbers for the styles of a buffer.
CAP_STYLES: dict[object, str] = {1: "round", 2: "flat", 3: "square"}
JOIN_STYLES: dict[object, str] = {1: "round", 2: "mitre", 3: "bevel"}


class GeometryMethods:
    """What GeoPandas has on both a GeoSeries and a GeoDataFrame.

    `other` is a Shapely geometry, which is taken to be in the same CRS, or a column of the same
    frame. A test of a missing geometry is false.
    """

    @property
    def geometry(self) -> GeometryColumn:
        raise NotImplementedError

    # Measures

    @property
    def area(self) -> Column:
        self._warn_of_degrees("area")
        return self._value("ST_Area({})")

    @property
    def length(self) -> Column:
        """The length of lines, and of the rings of polygons."""
        self._warn_of_degrees("length")
        return self._value("(ST_Length({0}) + ST_Perimeter({0}))")

    def distance(self, other: object) -> Column:
        self._warn_of_degrees("distance")
        return self._value("ST_Distance({}, {})", other)

    def hausdorff_distance(self, other: object) -> Column:
        self._warn_of_degrees("hausdorff_distance")
        return self._value("ST_HausdorffDistance({}, {})", other)

    @property
    def bounds(self) -> Frame:
        """A frame with each geometry's `minx`, `miny`, `maxx` and `maxy`."""
        sides = {"minx": "ST_XMin", "miny": "ST_YMin", "maxx": "ST_XMax", "maxy": "ST_YMax"}
        own = self.geometry
        columns = {name: Sql(side + "({})", own._operand.sql) for name, side in sides.items()}
        return own._frame._project(columns)

    @property
    def total_bounds(self) -> Any:
        """Computes the array `[xmin, ymin, xmax, ymax]`, of NaN if nothing has coordinates."""
        found = self.geometry.to_frame()._native.bounds()
        return optional("numpy", "pandas").array(found or [math.nan] * 4)

    def estimate_utm_crs(self) -> str:
        """Computes the code of the WGS 84 UTM zone that holds the centre of `total_bounds`."""
        own = self.geometry.to_frame()
        if own.crs is None:
            raise ValueError("the CRS is unknown\nhelp: say what it is with set_crs")
        box = own._native.bounds()
        if box is None:
            raise ValueError("there are no coordinates to choose a UTM zone by")
        centre = [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2, own.crs]
        point = own._connection.sql("SELECT ST_Point($1, $2, $3) AS geometry", centre)
        longitude, latitude, *_ = point.to_crs(4326).total_bounds
        if not -80 <= latitude <= 84:
            raise ValueError(f"UTM has no zone at latitude {latitude:g}")
        zone = int((longitude + 180) % 360 // 6) + 1
        return f"EPSG:{(32600 if latitude >= 0 else 32700) + zone}"

    @property
    def geom_type(self) -> Column:
        """A name such as `MultiPolygon`."""
        return self._value("substr(ST_GeometryType({}), 4)")

    def count_coordinates(self) -> Column:
        return self._value("coalesce(ST_NPoints({}), 0)")

    def count_geometries(self) -> Column:
        count = "CASE WHEN ST_IsCollection({0}) THEN ST_NumGeometries({0})"
        return self._value(count + " WHEN {0} IS NULL THEN 0 ELSE 1 END")

    # Tests

    @property
    def is_empty(self) -> Column:
        return self._holds("ST_IsEmpty({})")

    @property
    def is_valid(self) -> Column:
        return self._holds("ST_IsValid({})")

    @property
    def has_z(self) -> Column:
        return self._holds("ST_HasZ({})")

    def intersects(self, other: object) -> Column:
        return self._holds("ST_Intersects({}, {})", other)

    def disjoint(self, other: object) -> Column:
        return self._holds("ST_Disjoint({}, {})", other)

    def contains(self, other: object) -> Column:
        return self._holds("ST_Contains({}, {})", other)

    def contains_properly(self, other: object) -> Column:
        return self._holds("ST_ContainsProperly({}, {})", other)

    def within(self, other: object) -> Column:
        return self._holds("ST_Within({}, {})", other)

    def covers(self, other: object) -> Column:
        return self._holds("ST_Covers({}, {})", other)

    def covered_by(self, other: object) -> Column:
        return self._holds("ST_CoveredBy({}, {})", other)

    def touches(self, other: object) -> Column:
        return self._holds("ST_Touches({}, {})", other)

    def crosses(self, other: object) -> Column:
        return self._holds("ST_Crosses({}, {})", other)

    def overlaps(self, other: object) -> Column:
        return self._holds("ST_Overlaps({}, {})", other)

    def geom_equals(self, other: object) -> Column:
        return self._holds("ST_Equals({}, {})", other)

    def dwithin(self, other: object, distance: float | str | Column) -> Column:
        """Whether `other` is within a distance: in the CRS's units, or as in `"500 m"`."""
        self._warn_of_degrees("dwithin", distance)
        return self._holds("ST_DWithin({}, {}, {})", other, distance)

    # New geometries

    @property
    def centroid(self) -> GeometryColumn:
        self._warn_of_degrees("centroid")
        return self._shape("ST_Centroid({})")

    def representative_point(self) -> GeometryColumn:
        return self._shape("ST_Force2D(ST_PointOnSurface({}))")

    @property
    def boundary(self) -> GeometryColumn:
        """A collection has none."""
        is_defined = "ST_GeometryType({0}) <> 'ST_GeometryCollection'"
        return self._shape(f"CASE WHEN {is_defined} THEN ST_Boundary({{0}}) END")

    @property
    def exterior(self) -> GeometryColumn:
        return self._shape("ST_ExteriorRing({})")

    @property
    def convex_hull(self) -> GeometryColumn:
        return self._shape("ST_ConvexHull({})")

    @property
    def envelope(self) -> GeometryColumn:
        """The bounding box: a polygon, even one without area, unless it is a point."""
        is_flat = "ST_GeometryType(ST_Envelope({0})) = 'ST_LineString' AND NOT ST_IsEmpty({0})"
        box = f"CASE WHEN {is_flat} THEN ST_Expand({{0}}, 0) ELSE ST_Envelope({{0}}) END"
        return self._shape(f"ST_Force2D({box})")

    def minimum_rotated_rectangle(self) -> GeometryColumn:
        return self._shape("ST_OrientedEnvelope({})")

    def buffer(
        self,
        distance: float | str | Column,
        resolution: int = 16,
        cap_style: Literal["round", "flat", "square", 1, 2, 3] = "round",
        join_style: Literal["round", "mitre", "bevel", 1, 2, 3] = "round",
        mitre_limit: float = 5.0,
        *,
        quad_segs: int | None = None,
    ) -> GeometryColumn:
        """What lies within a distance: in the CRS's units, or on the ground as in `"500 m"`.

        `quad_segs` is the newer name of `resolution`, the number of segments in a quarter circle.
        """
        self._warn_of_degrees("buffer", distance)
        segments = resolution if quad_segs is None else quad_segs
        cap = CAP_STYLES.get(cap_style, cap_style)
        join = JOIN_STYLES.get(join_style, join_style)
        style = f"quad_segs={segments} endcap={cap} join={join}"
        return self._shape("ST_Buffer({}, {}, {})", distance, f"{style} mitre_limit={mitre_limit}")

    def simplify(
        self, tolerance: float | Column, preserve_topology: Literal[True] = True
    ) -> GeometryColumn:
        """Drops vertices, and preserves each geometry's topology."""
        if not preserve_topology:
            raise UnsupportedError("simplify always preserves topology", "use SQL's ST_Simplify")
        return self._shape("ST_SimplifyPreserveTopology({}, {})", tolerance)

    def make_valid(self) -> GeometryColumn:
        return self._shape("ST_MakeValid({})")

    def normalize(self) -> GeometryColumn:
        return self._shape("ST_Normalize({})")

    def reverse(self) -> GeometryColumn:
        return self._shape("ST_Reverse({})")

    def force_2d(self) -> GeometryColumn:
        return self._shape("ST_Force2D({})")

    def segmentize(self, max_segment_length: float | Column) -> GeometryColumn:
        return self._shape("ST_Segmentize({}, {})", max_segment_length)

    def translate(self, xoff: float = 0.0, yoff: float = 0.0, zoff: float = 0.0) -> GeometryColumn:
        return self._shape("ST_Translate({}, {}, {}, {})", xoff, yoff, zoff)

    def intersection(self, other: object) -> GeometryColumn:
        return self._shape("ST_Intersection({}, {})", other)

    def union(self, other: object) -> GeometryColumn:
        return self._shape("ST_Union({}, {})", other)

    def difference(self, other: object) -> GeometryColumn:
        return self._shape("ST_Difference({}, {})", other)

    def symmetric_difference(self, other: object) -> GeometryColumn:
        return self._shape("ST_SymDifference({}, {})", other)

    def shortest_line(self, other: object) -> GeometryColumn:
        return self._shape("ST_ShortestLine({}, {})", other)

    def union_all(self) -> Any:
        """Computes the union of all the geometries, as a Shapely geometry."""
        own = self.geometry
        union = own._reduce(Sql("ST_AsBinary(ST_Union_Agg({}))", own._operand.sql))
        shapely = optional("shapely", "geopandas")
        return shapely.from_wkb(union) if isinstance(union, bytes) else shapely.GeometryCollection()

    def _call(self, template: str, arguments: tuple[object, ...]) -> Expression:
        own = self.geometry
        return Sql(template, own._operand.sql, *(present(own._beside(it)) for it in arguments))

    def _value(self, template: str, *arguments: object) -> Column:
        column = self.geometry._derive(self._call(template, arguments), *arguments)
        column.name = None
        return column

    def _holds(self, template: str, *arguments: object) -> Column:
        column = self.geometry._test(self._call(template, arguments), *arguments)
        column.name = None
        return column

    def _shape(self, template: str, *arguments: object) -> GeometryColumn:
        return as_geometry(self._value(template, *arguments))

    def _warn_of_degrees(self, method: str, distance: object = None) -> None:
        if not isinstance(distance, str) and self.geometry.to_frame()._native.is_in_degrees():
            remedy = "" if distance is None else ", or give a unit as in '500 m'"
            warn(
                f"the geometry is in longitude and latitude, so {method} works in degrees\n"
                f"help: project it first with to_crs{remedy}"
            )


class GeometryColumn(Column, GeometryMethods):
    """A geometry for each row of a frame, which has not been computed yet."""

    @property
    def geometry(self) -> GeometryColumn:
        return self

    @property
    def crs(self) -> str | None:
        return self.to_frame().crs

    @property
    def x(self) -> Column:
        return self._value("ST_X({})")

    @property
    def y(self) -> Column:
        return self._value("ST_Y({})")

    @property
    def z(self) -> Column:
        return self._value("ST_Z({})")

    def to_crs(self, crs: object = None, epsg: int | None = None) -> GeometryColumn:
        return self._with_crs("ST_Transform({}, {})", chosen_crs(crs, epsg))

    def set_crs(self, crs: object = None, epsg: int | None = None) -> GeometryColumn:
        """Says what CRS the geometry is in, and changes no coordinate."""
        return self._with_crs("ST_SetCRS({}, {})", chosen_crs(crs, epsg))

    def clip(self, mask: object, keep_geom_type: bool = False) -> GeometryColumn:  # type: ignore[override]
        """The geometries that meet the mask, cut down to it as by `Frame.clip`."""
        return self.to_frame().clip(mask, keep_geom_type).geometry

    def to_wkb(self) -> Column:
        return self._value("ST_AsBinary({})")

    def to_frame(self, name: str | None = None) -> Frame:
        return super().to_frame("geometry" if name is None and self.name is None else name)

    def to_pandas(self) -> geopandas.GeoSeries:
        return self.to_frame().to_geopandas().geometry.rename(self.name)

    def tolist(self) -> list[Any]:
        return list(self.to_pandas())

    def _with_crs(self, template: str, crs: str) -> GeometryColumn:
        return as_geometry(self._derive(Sql(template, self._operand.sql, Value(crs))))


def points_from_xy(x: Column, y: Column, *, crs: object = None) -> GeometryColumn:
    """The points whose coordinates are two columns of a frame. A missing one gives NULL."""
    ordinates = [Sql("nanvl({}, NULL)", double(x._beside(it))) for it in (x, y)]
    point = Sql("ST_Point({}, {})", *ordinates)
    if crs is not None:
        point = Sql("ST_Point({}, {}, {})", *ordinates, constant(crs_text(crs)).sql)
    points = as_geometry(x._derive(point, y))
    # With the name of `x`, they would replace that column in `set_geometry`.
    points.name = None
    return points


def as_geometry(column: Column) -> GeometryColumn:
    if not isinstance(column, GeometryColumn):
        raise TypeError(f"this needs geometries, not {column._operand.kind}")
    return column


def chosen_crs(crs: object, epsg: int | None) -> str:
    if (crs is None) == (epsg is None):
        raise TypeError("give either crs or epsg")
    return crs_text(epsg if crs is None else crs)
