"""A column's `.str` and `.dt`."""

from __future__ import annotations

import builtins
import datetime
import operator
import re
from typing import TYPE_CHECKING

from craton._expressions import Expression, Sql, Value, joined
from craton._patterns import translated
from craton.errors import UnsupportedError

if TYPE_CHECKING:
    from craton.column import Column

# What `str.strip` removes. No character after the ideographic space is one.
WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))
# The directives of `strftime` that mean the same in Python and in the engine.
DIRECTIVES = "aAbBdHIjmMpSwyY%"


class Strings:
    """The methods of a column of texts. A test of a missing text is false."""

    def __init__(self, column: Column) -> None:
        if column._operand.kind not in ("text", "list"):
            raise TypeError(f".str needs text, not {column._operand.kind}\nhelp: use astype(str)")
        self._column = column
        self._text = column._operand.sql
        self._is_list = column._operand.kind == "list"

    def len(self) -> Column:
        return self._apply("CAST(cardinality({}) AS BIGINT)" if self._is_list else "length({})")

    def lower(self) -> Column:
        return self._apply("lower({})")

    def upper(self) -> Column:
        return self._apply("upper({})")

    def strip(self, to_strip: str | None = None) -> Column:
        return self._apply("btrim({}, {})", WHITESPACE if to_strip is None else to_strip)

    def lstrip(self, to_strip: str | None = None) -> Column:
        return self._apply("ltrim({}, {})", WHITESPACE if to_strip is None else to_strip)

    def rstrip(self, to_strip: str | None = None) -> Column:
        return self._apply("rtrim({}, {})", WHITESPACE if to_strip is None else to_strip)

    def zfill(self, width: int) -> Column:
        """Pads with zeros on the left, after any sign."""
        zeros = Sql("repeat('0', greatest(0, {} - length({})))", Value(width), self._text)
        sign = Sql("CASE WHEN left({}, 1) IN ('+', '-') THEN 1 ELSE 0 END", self._text)
        padded = Sql("(left({0}, {1}) || {2} || substr({0}, {1} + 1))", self._text, sign, zeros)
        return self._column._derive(padded)

    def startswith(self, pat: str | tuple[str, ...], na: bool = False) -> Column:
        return self._has_affix("starts_with({}, {})", pat, na)

    def endswith(self, pat: str | tuple[str, ...], na: bool = False) -> Column:
        return self._has_affix("ends_with({}, {})", pat, na)

    def contains(
        self, pat: str, case: bool = True, *, na: bool = False, regex: bool = True
    ) -> Column:
        pattern = translated(pat if regex else re.escape(pat))
        return self._test(
            Sql("({} ~ {})" if case else "({} ~* {})", self._text, Value(pattern)), na
        )

    def replace(self, pat: str, repl: str, *, regex: bool = False) -> Column:
        if not pat or (regex and "\\" in repl):
            raise UnsupportedError(
                "replace takes no empty pattern, and no backslash in what replaces a match",
                "write the step in SQL, with regexp_replace",
            )
        if regex:
            pattern = translated(pat, is_replaced=True)
            return self._apply("regexp_replace({}, {}, {}, 'g')", pattern, repl)
        return self._apply("replace({}, {}, {})", pat, repl)

    def split(self, pat: str) -> Column:
        """A list of the pieces between each `pat`, which is one character."""
        if len(pat) != 1:
            raise UnsupportedError("split takes one character", "use SQL's string_to_array")
        pieces = "CASE WHEN {0} = '' THEN [''] ELSE string_to_array({0}, {1}) END"
        return self._apply(pieces, pat)

    def slice(self, start: int | None = None, stop: int | None = None) -> Column:
        """The characters from `start` to before `stop`, as in a Python slice."""
        if self._is_list:
            raise TypeError("a list cannot be sliced\nhelp: take one member, as in .str[0]")
        end = self._text if stop is None else Sql("left({}, {})", self._text, Value(stop))
        skipped: Expression = Value(start or 0)
        if start is not None and start < 0:
            skipped = Sql("greatest(0, length({}) + {})", self._text, skipped)
        return self._column._derive(Sql("substr({}, {} + 1)", end, skipped))

    def get(self, i: int) -> Column:
        """The character or the list's member at `i`, or NULL if there is none."""
        i = operator.index(i)
        if not self._is_list:
            return self.slice(i, i + 1 or None).where(self.len() >= (i + 1 if i >= 0 else -i))
        if i >= 0:
            return self._apply("({})[{}]", i + 1)
        return self._apply("({0})[greatest(0, cardinality({0}) + {1})]", i + 1)

    def __getitem__(self, key: int | builtins.slice) -> Column:
        if not isinstance(key, builtins.slice):
            return self.get(key)
        if key.step not in (None, 1):
            raise UnsupportedError("a slice of text cannot have a step")
        return self.slice(key.start, key.stop)

    # Without this, Python would iterate by `__getitem__` for ever.
    __iter__ = None

    def _apply(self, template: str, *constants: object) -> Column:
        return self._column._derive(Sql(template, self._text, *map(Value, constants)))

    def _has_affix(self, template: str, affixes: str | tuple[str, ...], na: bool) -> Column:
        listed = [affixes] if isinstance(affixes, str) else affixes
        tests = [Sql(template, self._text, Value(affix)) for affix in listed]
        return self._test(joined(" OR ", tests or [Sql("false")]), na)

    def _test(self, condition: Expression, na: bool) -> Column:
        found = self._column._test(condition)
        return found | self._column.isna() if na else found


class Datetimes:
    """The parts of a column of times or durations. A time with a zone is read in that zone."""

    def __init__(self, column: Column) -> None:
        if column._operand.kind not in ("time", "duration"):
            raise TypeError(
                f".dt needs times, not {column._operand.kind}\nhelp: use astype('datetime64')"
            )
        self._column = column

    @property
    def year(self) -> Column:
        return self._whole("extract(year FROM {})")

    @property
    def quarter(self) -> Column:
        return self._whole("extract(quarter FROM {})")

    @property
    def month(self) -> Column:
        return self._whole("extract(month FROM {})")

    @property
    def day(self) -> Column:
        return self._whole("extract(day FROM {})")

    @property
    def hour(self) -> Column:
        return self._whole("extract(hour FROM {})")

    @property
    def minute(self) -> Column:
        return self._whole("extract(minute FROM {})")

    @property
    def second(self) -> Column:
        return self._whole("floor(extract(second FROM {}))")

    @property
    def dayofweek(self) -> Column:
        """From 0 for Monday to 6 for Sunday."""
        return self._whole("extract(isodow FROM {}) - 1")

    weekday = day_of_week = dayofweek

    @property
    def dayofyear(self) -> Column:
        return self._whole("extract(doy FROM {})")

    day_of_year = dayofyear

    @property
    def date(self) -> Column:
        return self._column._derive(Sql("CAST({} AS DATE)", self._local()))

    def day_name(self) -> Column:
        return self.strftime("%A")

    def month_name(self) -> Column:
        return self.strftime("%B")

    def strftime(self, date_format: str) -> Column:
        directives = re.findall("%(.?)", date_format)
        if not directives or not all(it and it in DIRECTIVES for it in directives):
            known = " ".join(f"%{letter}" for letter in DIRECTIVES)
            raise UnsupportedError(f"strftime takes a format made of {known}", "use SQL's to_char")
        return self._column._derive(Sql("to_char({}, {})", self._local(), Value(date_format)))

    def total_seconds(self) -> Column:
        if self._column._operand.kind != "duration":
            raise TypeError("this needs durations, not times")
        seconds = Sql("CAST(extract(epoch FROM {}) AS DOUBLE)", self._column._operand.sql)
        return self._column._derive(seconds)

    @property
    def days(self) -> Column:
        """A duration's whole days, rounded down."""
        return (self.total_seconds() // 86_400).astype(int)

    def _whole(self, template: str) -> Column:
        return self._column._derive(Sql(f"CAST({template} AS INTEGER)", self._local()))

    def _local(self) -> Expression:
        """The time on the clocks of the column's zone."""
        time = self._column._operand
        if time.kind != "time":
            raise TypeError("this needs times, not durations")
        if not hasattr(time.type, "tz"):
            return Sql("CAST({} AS TIMESTAMP)", time.sql)
        zone = getattr(time.type, "tz", None)
        if zone is None:
            return time.sql
        if zone[0] in "+-":
            # In SQL, the sign of such a zone is the other way round.
            offset = datetime.datetime.strptime(zone, "%z").utcoffset()
            return Sql("(({} AT TIME ZONE 'UTC') + {})", time.sql, Value(offset))
        return Sql("({} AT TIME ZONE {})", time.sql, Value(zone))
