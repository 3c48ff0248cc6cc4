"""Column expressions as trees, and their SQL in the frames where they have a meaning.

pandas matches a column to a frame by its index. There is none here, so an expression names the
very columns that it reads, and a frame knows which of those it still has and where its rows came
from. A user's values and names are never part of a template: values are bound, names are quoted.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from craton._values import quoted
from craton.errors import PlanError

# Some operators repeat their operands, so SQL could grow exponentially with their nesting.
MAX_SQL_LENGTH = 200_000


@dataclass(frozen=True, eq=False)
class Source:
    """One column, which keeps its identity in later frames until it is replaced or dropped."""

    name: str
    definition: Expression | None = None
    """How a frame that lacks the column can compute it."""


@dataclass(frozen=True, eq=False)
class Value:
    """A constant."""

    value: object


class Sql:
    """A template, with a `{}` or `{0}` for each operand."""

    def __init__(self, template: str, *operands: Expression) -> None:
        self.template = template
        self.operands = operands


Expression = Source | Value | Sql


def joined(operator: str, operands: Iterable[Expression]) -> Sql:
    """The operands in parentheses, with an operator between them that groups from the left."""

    def template(count: int) -> str:
        return f"({operator.join(['{}'] * count)})"

    first, *others = operands
    # A long sum stays flat, since the engine limits the depth of parentheses.
    if isinstance(first, Sql) and first.template == template(len(first.operands)):
        return Sql(template(len(first.operands) + len(others)), *first.operands, *others)
    return Sql(template(1 + len(others)), first, *others)


def _are_same(one: object, other: object) -> bool:
    """Whether two expressions apply the same operators to the same columns and constants."""
    if one is other:
        return True
    if isinstance(one, Value) and isinstance(other, Value):
        # Python takes 0.0, -0.0 and False to be equal, but it does not print them alike.
        return repr(one.value) == repr(other.value) and one.value == other.value
    if isinstance(one, Sql) and isinstance(other, Sql):
        return one.template == other.template and _are_all_same(one.operands, other.operands)
    return False


def _are_all_same(some: Sequence[object], others: Sequence[object]) -> bool:
    return len(some) == len(others) and all(map(_are_same, some, others))


@dataclass(frozen=True)
class Lineage:
    """Which columns a frame has, and which rows."""

    sources: Mapping[str, Source]
    rows: tuple[object, ...] = field(default_factory=lambda: (object(),))
    """A token for its first set of rows, and one for each filter since."""

    @staticmethod
    def start(names: Iterable[str]) -> Lineage:
        return Lineage({name: Source(name) for name in names})

    def filtered(self, condition: Expression | None = None) -> Lineage:
        """The lineage after a filter. Two filters by the same `condition` keep the same rows."""
        return Lineage(self.sources, (*self.rows, object() if condition is None else condition))

    def renamed(self, names: Mapping[str, str]) -> Lineage:
        """The lineage of only the columns that are keys of `names`, under their new names."""
        return Lineage({new: self.sources[old] for old, new in names.items()}, self.rows)

    def assigned(self, definitions: Mapping[str, Expression | None]) -> Lineage:
        added = {name: Source(name, definition) for name, definition in definitions.items()}
        return Lineage({**self.sources, **added}, self.rows)

    def check_rows_are_in(self, other: Lineage) -> None:
        """Refuses a column of `other` unless it has a value for each of these rows."""
        if not _are_all_same(self.rows[: len(other.rows)], other.rows):
            raise PlanError(
                "the column belongs to a frame with other rows",
                "take it from the same frame, or merge the two on a key",
            )


class Writer:
    """Writes the expressions of one step as SQL, and gathers the values of its parameters."""

    def __init__(self, lineage: Lineage) -> None:
        self._names = {source: name for name, source in lineage.sources.items()}
        self._parameters: dict[Value, str] = {}

    @property
    def values(self) -> dict[str, object]:
        return {name: constant.value for constant, name in self._parameters.items()}

    def write(self, expression: Expression) -> str:
        if isinstance(expression, Value):
            return "$" + self._parameters.setdefault(expression, f"v{len(self._parameters)}")
        if isinstance(expression, Source):
            if expression in self._names:
                return quoted(self._names[expression])
            if expression.definition is None:
                raise PlanError(
                    f"the expression reads a column {expression.name} that this frame does not "
                    "have, or has replaced since",
                    "take the column from this frame, or keep the old one under another name",
                )
            return self.write(expression.definition)
        sql = expression.template.format(*map(self.write, expression.operands))
        if len(sql) > MAX_SQL_LENGTH:
            raise PlanError("the expression is too large", "assign a part of it to a column first")
        return sql
