"""Python's regular expressions in the engine's dialect, which is PostgreSQL's."""

from __future__ import annotations

import re

from craton.errors import UnsupportedError

TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^]])*\]|\(\?.|\{,|[*+?}][?+]|.", re.DOTALL)
SPELLINGS = {r"\b": r"\y", r"\B": r"\Y", ".": r"[^\n]"}
# An escaped letter or digit whose meaning may differ, and what only PostgreSQL takes for a class.
OWN_SYNTAX = re.compile(r"\\[^dDsSwWnrtAZ\W_]|\[[:.=]")


def translated(pattern: str, *, is_replaced: bool = False) -> str:
    """The pattern that matches the same texts.

    If a match `is_replaced`, its extent counts too. PostgreSQL takes the longest where Python takes
    the first, so then the pattern may offer no choice between branches.
    """
    if re.compile(pattern).search("") and is_replaced:
        raise _unsupported_error("a pattern that matches no text at all")
    tokens = TOKEN.findall(pattern)
    for token in tokens:
        is_escape = token[0] == "\\"
        is_lazy = len(token) == 2 and token[0] in "*+?}" and token[1] == "?"
        is_possessive = len(token) == 2 and token[0] in "*+?}" and token[1] == "+"
        is_extension = token.startswith("(?") and token != "(?:"
        inside = token if is_escape else token[1:]
        if token not in SPELLINGS and OWN_SYNTAX.search(inside.replace("\\\\", "")):
            raise _unsupported_error(token)
        if is_possessive or is_extension or token == "{,":
            raise _unsupported_error(token)
        if is_replaced and (is_lazy or token in ("|", "(", "(?:")):
            raise _unsupported_error(f"{token} in a pattern that is replaced")
    return "".join(SPELLINGS.get(token, token) for token in tokens)


def _unsupported_error(what: str) -> UnsupportedError:
    return UnsupportedError(
        f"{what} is not supported in a regular expression",
        "write the step in SQL, whose regular expressions are PostgreSQL's",
    )
