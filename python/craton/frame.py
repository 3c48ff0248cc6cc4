"""The lazy GeoDataFrame."""

from __future__ import annotations

import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NoReturn, overload

from craton import _describe, _operators
from craton._analysis import Analysis
from craton._expressions import Expression, Lineage, Sql, Value, Writer, joined
from craton._operators import Operand
from craton._output import Output
from craton._values import at_least, one_row, parameters, quoted, to_table
from craton.column import Column
from craton.errors import PlanError
from craton.geometry import GeometryColumn, GeometryMethods, as_geometry, chosen_crs
from craton.grouping import Aggregate, GroupBy
from craton.indexing import Cx, Loc

if TYPE_CHECKING:
    import pyarrow as pa

    from craton import _craton
    from craton.connection import Connection

Predicate = Literal[
    "intersects",
    "contains",
    "contains_properly",
    "within",
    "covers",
    "covered_by",
    "touches",
    "crosses",
    "overlaps",
    "equals",
    "dwithin",
]
Names = str | Sequence[str]
Keys = str | Column | Sequence[str | Column]

# What to use in place of the attributes of GeoPandas that a frame lacks.
SUBSTITUTES = {
    "apply": "compute with columns, or see create_function",
    "explore": "use map",
    "iloc": "rows have no positions, so use head or a condition",
    "index": "rows have no labels, so give them a key",
    "index_right": "rows have no labels, so use a column of the right frame",
    "iterrows": "use to_geopandas first",
    "itertuples": "use to_geopandas first",
    "plot": "use map or chart, or to_geopandas first",
    "query": "use filter, which takes SQL",
    "set_index": "rows have no labels, so merge on a key",
    "unary_union": "use union_all()",
}


class Frame(GeometryMethods, Analysis, Output):
    """A table that has not been computed yet.

    Each step gives a new frame. It is planned at once, so a mistake is found where it is made, but
    no row is read until a result is asked for. An expression is a `Column`, or else SQL. There is
    no index, and after a spatial join the rows have no fixed order.
    """

    def __init__(
        self, connection: Connection, native: _craton.Frame, lineage: Lineage | None = None
    ) -> None:
        self._connection = connection
        self._native = native
        self._known_lineage = lineage
        self._known_schema: pa.Schema | None = None

    # Metadata

    @property
    def columns(self) -> list[str]:
        return [name for name, _ in self._native.columns()]

    @property
    def dtypes(self) -> dict[str, str]:
        """Each column's type, as `DESCRIBE` shows it."""
        return dict(self._native.columns())

    @property
    def schema(self) -> pa.Schema:
        """The columns of `to_arrow_table`."""
        if self._known_schema is None:
            self._known_schema = to_table(self._native.empty()).schema
        return self._known_schema

    @property
    def geometry_name(self) -> str | None:
        """The column that spatial steps use: the one chosen, or `geometry`, or else the first."""
        return self._native.geometry_name()

    @property
    def crs(self) -> str | None:
        """The geometry's CRS, as a code such as `EPSG:4326` or else as a whole definition."""
        return self._native.crs()

    @property
    def geometry(self) -> GeometryColumn:
        """The column that `geometry_name` names."""
        if self.geometry_name is None:
            raise AttributeError("the frame has no geometry column")
        return as_geometry(self[self.geometry_name])

    # If it gave its columns' names, `pandas.DataFrame(frame)` would take those for its rows.
    __iter__ = None

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._lineage.sources

    def __bool__(self) -> NoReturn:
        raise ValueError("a frame is neither true nor false\nhelp: use len(frame) or frame.empty")

    # Indexing

    @overload
    def __getitem__(self, key: str) -> Column: ...

    @overload
    def __getitem__(self, key: list[str] | tuple[str, ...] | Column) -> Frame: ...

    def __getitem__(self, key: str | list[str] | tuple[str, ...] | Column) -> Frame | Column:
        """A column by its name, a frame of several, or the rows where a condition holds."""
        if isinstance(key, Column):
            return self.filter(key)
        if isinstance(key, str):
            operand = self._operand(key)
            return _column_of(self.copy(), operand, key, None)
        if not isinstance(key, list | tuple) or not all(isinstance(name, str) for name in key):
            raise TypeError(
                "a frame is indexed by a column's name, a list of columns or a condition\n"
                "help: for the first rows, use head"
            )
        names = self._existing(list(key))
        lineage = self._lineage.renamed({name: name for name in names})
        return self._then(self._native.select(names), lineage)

    def __setitem__(self, name: str, value: object) -> None:
        """Adds or replaces a column of this very frame. Text is a value here, and never SQL."""
        if not isinstance(name, str):
            raise TypeError("a frame sets one column by its name\nhelp: for some rows, use loc")
        self._become(self._assign({name: self._own(value).sql}))

    def __delitem__(self, name: str) -> None:
        self._become(self.drop(name))

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Column:
            if not name.startswith("_") and name in self:
                return self[name]
            if hasattr(GeometryMethods, name) and self.geometry_name is None:
                help = "make one, as with craton.points_from_xy"
                raise AttributeError(f"the frame has no geometry column\nhelp: {help}")
            help = f"\nhelp: {SUBSTITUTES[name]}" if name in SUBSTITUTES else ""
            raise AttributeError(f"a frame has no attribute or column {name}{help}")

        def __setattr__(self, name: str, value: object) -> None:
            if name.startswith("_"):
                object.__setattr__(self, name, value)
            elif name == "geometry":
                self._become(self.set_geometry(value))
            elif name == "crs":
                self._become(self.set_crs(value))
            elif name == "columns":
                self._become(self.rename(dict(zip(self.columns, value, strict=True))))
            elif name in self and not hasattr(Frame, name):
                self[name] = value
            else:
                raise AttributeError(f"cannot set {name}\nhelp: for a column, use frame[{name!r}]")

    @property
    def loc(self) -> Loc:
        return Loc(self)

    @property
    def cx(self) -> Cx:
        return Cx(self)

    # Steps

    def copy(self) -> Frame:
        """A frame that later changes to this one's columns leave as it is. It copies no rows."""
        copy = self._then(self._native, self._lineage)
        copy._known_schema = self._known_schema
        return copy

    def select(self, *columns: str, **named: str | Column) -> Frame:
        """The given columns: each a column's exact name, or SQL such as `"pop / 2 AS half"`."""
        writer = Writer(self._lineage)
        aliased = [
            f"({self._sql_of(it, writer)}\n) AS {quoted(name)}" for name, it in named.items()
        ]
        return self._then(self._bound(writer).select([*columns, *aliased]))

    def assign(self, /, **columns: object) -> Frame:
        """Adds or replaces columns.

        Each is a column, a constant, or a function that is given the frame so far. Text is SQL, as
        in `assign(area="ST_Area(geometry)")`. For a constant text, use `frame["kind"] = "park"`.
        """
        frame = self
        given: dict[str, str | Expression] = {}
        for name, value in columns.items():
            if callable(value):
                frame = frame._assign(given)
                given = {}
                given[name] = frame._own(value(frame)).sql
            else:
                given[name] = value if isinstance(value, str) else frame._own(value).sql
        return frame._assign(given)

    def drop(
        self,
        columns: Names,
        axis: Literal[1, "columns"] = 1,
        *,
        errors: Literal["raise", "ignore"] = "raise",
    ) -> Frame:
        """All columns but these. With `errors="ignore"`, the frame need not have them."""
        if axis not in (1, "columns"):
            raise ValueError("rows have no labels\nhelp: choose those to keep by a condition")
        dropped = set(_listed(columns) if errors == "ignore" else self._existing(_listed(columns)))
        return self[[name for name in self.columns if name not in dropped]]

    def rename(self, columns: Mapping[str, str] | Callable[[str], str]) -> Frame:
        """Gives the columns that are keys their new names. A function renames them all."""
        if callable(columns):
            columns = {name: columns(name) for name in self.columns}
        self._existing(list(columns))
        names = {old: columns.get(old, old) for old in self.columns}
        for name, count in Counter(names.values()).items():
            if count > 1:
                raise PlanError(f"there would be two columns named {name}", "drop or rename one")
        outputs = [f"{quoted(old)} AS {quoted(new)}" for old, new in names.items()]
        renamed = self._then(self._native.select(outputs), self._lineage.renamed(names))
        geometry = self.geometry_name
        return renamed.set_geometry(columns.get(geometry, geometry)) if geometry else renamed

    def reset_index(self, *, drop: bool = False, name: str | None = None) -> Frame:
        """The same frame, since there is no index.

        Args:
            name: A new name for the last column, as in `groupby("a").size().reset_index(name="n")`.
        """
        return self.copy() if name is None else self.rename({self.columns[-1]: name})

    def astype(self, dtypes: Mapping[str, object]) -> Frame:
        """Converts each column that is a key, as `Column.astype` does."""
        return self.assign(**{name: self[name].astype(dtype) for name, dtype in dtypes.items()})

    def fillna(self, values: Mapping[str, object]) -> Frame:
        """Replaces what is missing in each column that is a key."""
        if not isinstance(values, Mapping):
            raise TypeError("a frame's fillna takes a value for each column, as in {'pop': 0}")
        return self.assign(**{name: self[name].fillna(value) for name, value in values.items()})

    def filter(self, condition: str | Column, /, *params: object) -> Frame:
        """The rows for which `condition` holds. `params` are the values of its `$1` to `$n`."""
        if not isinstance(condition, Column):
            sql = self._sql_of(condition, Writer(self._lineage))
            return self._then(
                self._native.filter(sql, parameters(params)), self._lineage.filtered()
            )
        if params:
            raise TypeError("only a condition in SQL takes parameters")
        _operators.truth(self._own(condition))
        return self._where(condition._condition)

    def dropna(self, *, how: Literal["any", "all"] = "any", subset: Names | None = None) -> Frame:
        """Drops each row in which any, or all, of the columns are NULL or NaN."""
        if how not in ("any", "all"):
            raise ValueError(f"how is any or all, not {how!r}")
        names = self.columns if subset is None else _listed(subset)
        tests = [Sql("NOT {}", _operators.is_missing(self._operand(name))) for name in names]
        if not tests:
            return self.copy() if how == "any" else self.limit(0)
        return self._where(joined(" AND " if how == "any" else " OR ", tests))

    def drop_duplicates(
        self, subset: Names | None = None, *, keep: Literal["first", "last", False] = "first"
    ) -> Frame:
        """Keeps the first, the last or none of the rows that are equal, in `subset` or in all."""
        keeps_first = {"first": True, "last": False, False: None}
        if keep not in keeps_first:
            raise ValueError(f"keep is 'first', 'last' or False, not {keep!r}")
        native = self._native.drop_duplicates(self._existing(_listed(subset)), keeps_first[keep])
        return self._then(native, self._lineage.filtered())

    def sort_values(
        self,
        by: Keys,
        ascending: bool | Sequence[bool] = True,
        *,
        na_position: Literal["first", "last"] = "last",
    ) -> Frame:
        """The rows in order of columns or expressions. Rows that tie have no fixed order."""
        if na_position not in ("first", "last"):
            raise ValueError(f"na_position is first or last, not {na_position!r}")
        keys = _keys(by)
        writer = Writer(self._lineage)
        ups = ascending if isinstance(ascending, Iterable) else [ascending] * len(keys)
        orders = []
        for key, up in zip(keys, ups, strict=True):
            if isinstance(key, Column) or key in self:
                operand = self._own(key) if isinstance(key, Column) else self._operand(key)
                key = writer.write(_operators.present(operand))
            orders.append(f"({key}\n) {'ASC' if up else 'DESC'} NULLS {na_position}")
        return self._then(self._bound(writer).sort(orders), self._lineage)

    def limit(self, n: int) -> Frame:
        """Up to `n` rows: the first if the frame is sorted, and otherwise any."""
        return self._then(self._native.limit(at_least(0, "n", n)), self._lineage.filtered())

    def explode(
        self, column: str | None = None, *, ignore_index: bool = True, index_parts: bool = False
    ) -> Frame:
        """A row for each member of the geometries, or of the lists in `column`.

        There is no index, so `ignore_index` and `index_parts` change nothing.
        """
        return self._then(self._native.explode(column))

    def merge(
        self,
        right: object,
        how: Literal["inner", "left", "right", "outer", "cross"] = "inner",
        on: Names | None = None,
        left_on: Names | None = None,
        right_on: Names | None = None,
        *,
        suffixes: tuple[str | None, str | None] = ("_x", "_y"),
        keep_order: bool = True,
    ) -> Frame:
        """Pairs the rows whose keys are equal, as pandas does. Missing keys match each other.

        Args:
            right: A frame, or whatever `Connection.read` takes.
            on: The keys. The default is the columns that both frames have.
            left_on, right_on: The keys, where the frames have different names for them.
            suffixes: These follow the names of other columns that both frames have.
            keep_order: With `False` the rows have no fixed order, which saves a sort.
        """
        if on is not None and (left_on is not None or right_on is not None):
            raise TypeError("give either on, or left_on and right_on")
        other = self._connection.read(right)
        own_keys = self._existing(_listed(left_on if on is None else on))
        other_keys = other._existing(_listed(right_on if on is None else on))
        if len(own_keys) != len(other_keys):
            raise ValueError("left_on and right_on must name equally many columns")
        keys = list(zip(own_keys, other_keys, strict=True))
        endings = (suffixes[0] or "", suffixes[1] or "")
        return self._then(self._native.merge(other._native, keys, how, endings, keep_order))

    def groupby(
        self, by: Keys, *, as_index: bool = False, sort: bool = True, dropna: bool = False
    ) -> GroupBy:
        """The rows in groups, by columns or expressions.

        Args:
            as_index: It changes nothing, since the keys are always columns.
            sort: Whether the result is in the order of the keys.
            dropna: Whether to leave out the rows whose key is missing, as pandas does by default.
        """
        return GroupBy(self, _keys(by), sort, dropna)

    def agg(self, columns: Mapping[str, str] | None = None, /, **named: Aggregate) -> Frame:
        """One row of aggregates over all rows. See `GroupBy.agg`."""
        return GroupBy(self, []).agg(columns, **named)

    # Spatial steps

    def set_geometry(self, column: str | Column) -> Frame:
        """Chooses the column that spatial steps use. A `Column` replaces the present one."""
        if isinstance(column, Column):
            name = column.name or self.geometry_name or "geometry"
            return self.assign(**{name: as_geometry(column)}).set_geometry(name)
        return self._then(self._native.set_geometry(column), self._lineage)

    def rename_geometry(self, name: str) -> Frame:
        return self.rename({self._geometry("choose one with set_geometry"): name})

    def set_crs(
        self, crs: object = None, epsg: int | None = None, *, allow_override: bool = True
    ) -> Frame:
        """Says what CRS the geometry is in, and changes no coordinate.

        Args:
            allow_override: Whether it may be in another CRS already.
        """
        text = chosen_crs(crs, epsg)
        labelled = self._with_crs(self._native.set_crs(text), "ST_SetCRS({}, {})", text)
        if not allow_override and self.crs not in (None, labelled.crs):
            raise ValueError("the geometry has another CRS\nhelp: to transform it, use to_crs")
        return labelled

    def to_crs(self, crs: object = None, epsg: int | None = None) -> Frame:
        """Transforms the geometry to an SRID, a code, a definition or a `pyproj.CRS`."""
        text = chosen_crs(crs, epsg)
        return self._with_crs(self._native.to_crs(text), "ST_Transform({}, {})", text)

    def range_query(
        self,
        window: object,
        predicate: Predicate = "intersects",
        *,
        distance: float | str | None = None,
    ) -> Frame:
        """The rows whose geometry has `predicate` to `window`.

        Args:
            window: A Shapely geometry, WKT, WKB or `(xmin, ymin, xmax, ymax)`, in the frame's CRS.
            distance: For `dwithin`: in the units of the CRS, or with a unit, as in `"500 m"`.
        """
        if isinstance(window, list | tuple) or hasattr(window, "__array__"):
            box: Any = window
            x0, y0, x1, y1 = map(float, box)
            if x0 > x1 or y0 > y1:
                raise ValueError(
                    f"a box is (xmin, ymin, xmax, ymax), not {x0, y0, x1, y1}\n"
                    "help: across the antimeridian, give a MultiPolygon of its two halves"
                )
            window = f"POLYGON(({x0} {y0}, {x1} {y0}, {x1} {y1}, {x0} {y1}, {x0} {y0}))"
        native = self._native.range_query(one_row([("", window)]), predicate, distance)
        return self._then(native, self._lineage.filtered())

    def sjoin(
        self,
        other: object,
        how: Literal["inner", "left", "right", "semi", "anti"] = "inner",
        predicate: Predicate = "intersects",
        lsuffix: str = "left",
        rsuffix: str = "right",
        distance: float | str | None = None,
        on_attribute: Names = (),
    ) -> Frame:
        """Pairs the rows whose geometries are related, as GeoPandas does.

        Args:
            other: A frame, or whatever `Connection.read` takes.
            how: The result has this frame's geometry, or with `"right"` the other's. `"semi"` and
                `"anti"` give this frame's rows that have a match, and those that have none.
            predicate: What this frame's geometry must be to the other's.
            lsuffix, rsuffix: These follow the names of columns that both frames have.
            distance: For `dwithin`: in the units of the CRS, or with a unit, as in `"500 m"`.
                On longitude and latitude it must have a unit.
            on_attribute: Columns that must be equal too.
        """
        right = self._connection.read(other)._native
        equal = _listed(on_attribute)
        suffixes = (lsuffix, rsuffix)
        return self._then(
            self._native.spatial_join(right, predicate, distance, how, equal, suffixes)
        )

    def nearest(
        self,
        other: object,
        k: int = 1,
        *,
        how: Literal["inner", "left"] = "inner",
        max_distance: float | str | None = None,
        distance_col: str | None = "distance",
        rank_col: str | None = "rank",
        lsuffix: str = "left",
        rsuffix: str = "right",
    ) -> Frame:
        """Pairs each row with exactly its `k` nearest rows of `other`, or all that there are.

        Args:
            other: A frame, or whatever `Connection.read` takes.
            how: With `"left"`, a row without neighbours is kept.
            max_distance: In the units of the distance column, or with a unit, as in `"2 km"`.
                On longitude and latitude it must have a unit.
            distance_col: The column of distances, or `None` for none: in metres on longitude and
                latitude, and otherwise in the units of the CRS.
            rank_col: The column that numbers a row's neighbours from 1.
            lsuffix, rsuffix: These follow the names of columns that both frames have.
        """
        right = self._connection.read(other)._native
        k = at_least(1, "k", k)
        columns = (distance_col, rank_col)
        suffixes = (lsuffix, rsuffix)
        return self._then(self._native.nearest(right, k, how, max_distance, columns, suffixes))

    sjoin_nearest = nearest

    def dissolve(
        self,
        by: Keys | None = None,
        aggfunc: str | Mapping[str, str] = "first",
        *,
        as_index: bool = False,
        sort: bool = True,
        dropna: bool = False,
    ) -> Frame:
        """A row for each group, with the union of its geometries.

        Args:
            by: Columns or expressions. With none, all rows are one group.
            aggfunc: What becomes of all other columns, such as `"sum"`, or of each one that is to
                stay.
            as_index, sort, dropna: As in `groupby`.
        """
        groups = GroupBy(self, _keys(by), sort, dropna)
        if isinstance(aggfunc, str):
            others = (name for name in groups._values() if name != self.geometry_name)
            aggfunc = dict.fromkeys(others, aggfunc)
        aggregates = {name: (name, function) for name, function in aggfunc.items()}
        return groups._aggregate(aggregates, dissolves=True)

    def spatial_partition(
        self,
        partitions: int,
        scheme: Literal["kdb", "quadtree", "str"] | None = None,
        *,
        column: str = "partition",
    ) -> Frame:
        """Cuts space into about `partitions` cells with similar counts, and adds each row's cell.

        A row is where the centre of its box is. The geometry is read once now, for a sample.
        """
        cells = at_least(1, "partitions", partitions)
        return self._then(self._native.spatial_partition(cells, scheme, column))

    # Results

    def count(self) -> int:
        """Counts the rows."""
        return self._native.count()

    __len__ = count

    @property
    def shape(self) -> tuple[int, int]:
        """Counts the rows and the columns."""
        return self.count(), len(self.columns)

    @property
    def empty(self) -> bool:
        """Looks for a first row."""
        return len(self._native.head(1)) == 0

    def sample(
        self, n: int | None = None, frac: float | None = None, *, random_state: int | None = None
    ) -> Frame:
        """Draws `n` rows, or a share of them, without replacement, as a frame in memory.

        A `random_state` draws the same rows of the same table each time, though not pandas' rows.
        """
        if frac is not None:
            if n is not None or not 0 <= frac <= 1:
                raise ValueError("give either n, or frac from 0 to 1")
            n = round(frac * self.count())
        n = at_least(0, "n", 1 if n is None else n)
        seed = secrets.randbits(64) if random_state is None else random_state
        rows = self._native.sample(n, at_least(0, "random_state", seed)).collect()
        if len(rows) < n:
            raise ValueError(f"cannot draw {n} rows of {len(rows)}")
        return self._held(rows)

    def describe(self, percentiles: Sequence[float] = (0.25, 0.5, 0.75)) -> Frame:
        """Computes a summary of each column of numbers, with a row for each `statistic`."""
        return _describe.describe(self, percentiles)

    def explain(self) -> str:
        """The plan that would compute it, as `EXPLAIN` shows it."""
        return self._native.explain()

    def head(self, n: int = 5) -> Frame:
        """Computes the first `n` rows, and gives them as a frame in memory."""
        return self._held(self._native.head(at_least(0, "n", n)))

    def nlargest(self, n: int, columns: Keys) -> Frame:
        """Computes the `n` rows that are greatest in `columns`. Of rows that tie, it takes any."""
        return self.sort_values(columns, ascending=False).head(n)

    def nsmallest(self, n: int, columns: Keys) -> Frame:
        """Computes the `n` rows that are least in `columns`. Of rows that tie, it takes any."""
        return self.sort_values(columns).head(n)

    def persist(self) -> Frame:
        """Computes all rows, and gives them as a frame in memory."""
        return self._held(self._native.collect())

    @property
    def _lineage(self) -> Lineage:
        if self._known_lineage is None:
            self._known_lineage = Lineage.start(self.columns)
        return self._known_lineage

    def _then(self, native: _craton.Frame, lineage: Lineage | None = None) -> Frame:
        """The next frame. Without a `lineage`, no column of this one can be used with it."""
        return Frame(self._connection, native, lineage)

    def _become(self, other: Frame) -> None:
        self._native = other._native
        self._known_lineage = other._lineage
        self._known_schema = None

    def _bound(self, writer: Writer) -> _craton.Frame:
        return self._native.bind(parameters(writer.values))

    def _assign(self, columns: Mapping[str, str | Expression]) -> Frame:
        if not columns:
            return self.copy()
        writer = Writer(self._lineage)
        written = [(name, self._sql_of(it, writer)) for name, it in columns.items()]
        definitions = {name: None if isinstance(it, str) else it for name, it in columns.items()}
        return self._then(self._bound(writer).assign(written), self._lineage.assigned(definitions))

    def _project(self, columns: Mapping[str, Expression]) -> Frame:
        """These columns alone. They are either all aggregates or none."""
        writer = Writer(self._lineage)
        outputs = [f"{writer.write(sql)} AS {quoted(name)}" for name, sql in columns.items()]
        lineage = self._lineage.assigned(columns).renamed({name: name for name in columns})
        return self._then(self._bound(writer).select(outputs), lineage)

    def _where(self, condition: Expression) -> Frame:
        writer = Writer(self._lineage)
        sql = writer.write(condition)
        return self._then(self._bound(writer).filter(sql, None), self._lineage.filtered(condition))

    def _with_crs(self, native: _craton.Frame, template: str, crs: str) -> Frame:
        """The next frame, whose geometry this one could compute too."""
        name = self._geometry("")
        definition = Sql(template, self._lineage.sources[name], Value(crs))
        return self._then(native, self._lineage.assigned({name: definition}))

    def _operand(self, name: str) -> Operand:
        self._existing([name])
        return _operators.column(self._lineage.sources[name], self.schema.field(name))

    def _own(self, value: object) -> Operand:
        """A constant, or a column that has a value for each of this frame's rows."""
        if not isinstance(value, Column):
            return _operators.constant(value)
        self._lineage.check_rows_are_in(value._frame._lineage)
        return value._operand

    def _can_compute(self, sql: Expression) -> bool:
        try:
            Writer(self._lineage).write(sql)
        except PlanError:
            return False
        return True

    def _column(
        self, sql: Expression, name: str | None, condition: Expression | None = None
    ) -> Column:
        """Plans `sql` now, for its type and for any mistake in it."""
        [field] = self._project({"value": sql}).schema
        return _column_of(self.copy(), _operators.column(sql, field), name, condition)

    def _held(self, rows: _craton.Batches) -> Frame:
        held = self._connection.read(rows)
        geometry = self.geometry_name
        return held if geometry is None else held.set_geometry(geometry)

    def _geometry(self, help: str) -> str:
        if self.geometry_name is None:
            raise PlanError("the frame has no geometry column", help)
        return self.geometry_name

    def _existing(self, names: list[str]) -> list[str]:
        for name in names:
            if name not in self:
                columns = ", ".join(self.columns)
                raise PlanError(f"there is no column {name}", f"the columns are {columns}")
        return names

    def _sql_of(self, expression: str | Column | Expression, writer: Writer) -> str:
        if isinstance(expression, str):
            return quoted(expression) if expression in self else expression
        if isinstance(expression, Column):
            return writer.write(self._own(expression).sql)
        if not isinstance(expression, Expression):
            raise TypeError(
                f"an expression is a column of a frame or SQL text, not {type(expression).__name__}"
            )
        return writer.write(expression)


def _column_of(
    frame: Frame, operand: Operand, name: str | None, condition: Expression | None
) -> Column:
    made = GeometryColumn if operand.kind == "geometry" else Column
    return made(frame, operand, name, condition)


def _keys(keys: Keys | None) -> list[str | Column]:
    return [keys] if isinstance(keys, str | Column) else list(keys or ())


def _listed(names: Names | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())
