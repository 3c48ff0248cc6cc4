"""`%%craton`: a notebook cell of SQL."""

from __future__ import annotations

import argparse
import re
import shlex
from typing import Any, NoReturn

from craton import connection
from craton.connection import Connection
from craton.errors import CratonError

PARAMETER = re.compile(r"\$([^\W\d]\w*)")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        from IPython.core.error import UsageError

        raise UsageError(f"{message}\n{self.format_usage()}")


def _parser() -> _Parser:
    parser = _Parser("%%craton", add_help=False, description="Runs the cell's SQL.")
    add = parser.add_argument
    add("view", nargs="?", default="table", choices=["table", "bar", "line", "pie", "map", "none"])
    add("-x", "--x", help="a chart's bars, slices or axis")
    add("-y", "--y", help="a chart's values")
    add("--color", help="the column to colour a chart or a map by")
    add("--aggregate", help="what becomes of the values of one mark, such as mean")
    add("--title", help="a chart's title")
    add("-o", "--output", metavar="NAME", help="a variable to keep the result in, as a frame")
    add("--db", metavar="NAME", help="the variable of a connection; by default the latest one")
    return parser


class _Magic:
    def __init__(self, shell: Any) -> None:
        self._variables: dict[str, Any] = shell.user_ns
        self._own: Connection | None = None

    def run(self, line: str, cell: str) -> object:
        options = _parser().parse_args(shlex.split(line))
        # Whatever only looks like a parameter, as in a string, is left unused.
        names = dict.fromkeys(PARAMETER.findall(cell))
        values = {name: self._variables[name] for name in names if name in self._variables}
        frame = self._connection(options.db).sql(cell, values)
        if options.output:
            self._variables[options.output] = frame
        if options.view == "none" or not frame.columns:
            return None
        if options.view == "table":
            return frame
        if options.view == "map":
            return frame.map(options.color)
        style = {name: getattr(options, name) for name in ("color", "aggregate", "title")}
        return frame.chart(options.view, options.x, options.y, **style)

    def _connection(self, name: str | None) -> Connection:
        if name is None:
            self._own = connection.latest() or connection.connect()
            return self._own
        named = self._variables.get(name)
        if not isinstance(named, Connection):
            raise CratonError(f"{name} is no connection", f"make one: {name} = craton.connect()")
        return named


def register(shell: Any) -> None:
    magic = _Magic(shell)

    def craton(line: str, cell: str) -> object:
        return magic.run(line, cell)

    craton.__doc__ = _parser().format_help()
    shell.register_magic_function(craton, "cell")
