"""Fails if the top-level modules of any crate import each other in a circle.

A module depends on another if it names it through `crate::`, through enough `super::` to get to the
crate's root, or through a name that the root imports. The items that the root file defines count as
one more module, named for that file.

Usage: check_cycles.py [FOLDER...], which checks every crate in the folders.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

TOKEN = re.compile(
    r"""//[^\n]* | /\*.*?\*/                 # comments
      | b?r(\#*)".*?"\1 | "(?:\\.|[^"\\])*"  # strings
      | '(?:\\.[^']*|[^'\\])'                # characters
      | (?P<code> \w+ | :: | \S )""",
    re.VERBOSE | re.DOTALL,
)
ANCHORS = ("crate", "super", "self")

# For each module, the modules that it depends on, each with a file and line that show it.
Graph = dict[str, dict[str, str]]


class Reference(NamedTuple):
    """A path in the code, made to start at the crate's root."""

    path: list[str]
    # The name that it gets, if this is a `use` at the top of the root file.
    binds: str | None
    where: str


def tokenize(file: Path) -> list[re.Match[str]]:
    """The tokens of a Rust file, without its comments, strings and characters."""
    return [match for match in TOKEN.finditer(file.read_text(encoding="utf-8")) if match["code"]]


def read_paths(tokens: list[str], at: int) -> tuple[list[tuple[list[str], str]], int]:
    """The paths in the path or `use` tree at `at`, each with the name it binds, and its end."""
    first = tokens[at]
    at += 1
    if first == "{":
        paths = []
        while tokens[at] != "}":
            more, at = read_paths(tokens, at)
            paths += more
            at += tokens[at] == ","
        return paths, at + 1
    if tokens[at] == "::":
        tails, at = read_paths(tokens, at + 1)
        return [([first, *tail], first if name == "self" else name) for tail, name in tails], at
    if tokens[at] == "as":
        return [([first], tokens[at + 1])], at + 2
    return [([first], first)], at


def references(file: Path, module: list[str]) -> Iterator[Reference]:
    """The paths in the file of `module` that can lead to the root. In the root, any name can."""
    matches = tokenize(file)
    tokens = [match[0] for match in matches] + [";"]
    # For each open brace, the inline module that it starts, if any.
    braces: list[str | None] = []
    at = 0
    while at < len(matches):
        token, before = tokens[at], tokens[at - 1]
        is_anchored = token in ANCHORS and tokens[at + 1] == "::"
        is_import = not module and not braces and before == "use"
        is_name = token.isidentifier() and before not in ("mod", ".", "::")
        # A local may have the name of a module, but is never followed by `::`.
        is_item = tokens[at + 1] in ("::", "(", "!") or token[0].isupper()
        if is_anchored or is_import or (not module and is_name and is_item):
            where = f"{file}:{matches[at].string.count(chr(10), 0, matches[at].start()) + 1}"
            paths, at = read_paths(tokens, at)
            for path, name in paths:
                base = module + [inline for inline in braces if inline]
                base = base[: len(base) - path.count("super")] if token in ANCHORS[1:] else []
                rest = [part for part in path if part not in ANCHORS]
                yield Reference(base + rest, name if is_import else None, where)
            continue
        if token == "{":
            braces.append(before if tokens[at - 2] == "mod" else None)
        elif token == "}":
            braces.pop()
        at += 1


def dependencies(root: Path) -> Graph:
    """The graph of the top-level modules of the crate whose root file is `root`."""
    declared = set(re.findall(r"\bmod (\w+) ;", " ".join(match[0] for match in tokenize(root))))
    graph: Graph = {name: {} for name in [*sorted(declared), root.name]}
    # The module that each name in the root comes from. Another crate's item has none.
    owners: dict[str, str | None] = {name: name for name in declared}
    in_root = list(references(root, []))
    for path, binds, where in in_root:
        if binds == "*" and path[0] in declared:
            sys.exit(f"{where}: list the names in this glob, so that they can be followed")
        if binds:
            owners.setdefault(binds, path[0] if path[0] in declared else None)
    for path, binds, where in in_root:
        if path and not binds and (owner := owners.get(path[0])):
            graph[root.name].setdefault(owner, where)

    for file in sorted(root.parent.rglob("*.rs")):
        module = file.relative_to(root.parent).with_suffix("").parts
        if module[0] in declared:
            for path, _, where in references(file, [part for part in module if part != "mod"]):
                owner = owners.get(path[0], root.name) if path else None
                if owner and owner != module[0]:
                    graph[module[0]].setdefault(owner, where)
    return graph


def cycles(graph: Graph) -> list[list[str]]:
    """The shortest cycle through each module that is in one, found breadth first."""
    found: dict[frozenset[str], list[str]] = {}
    for start in graph:
        routes = [[start]]
        seen = {start}
        for route in routes:
            if start in graph[route[-1]]:
                found.setdefault(frozenset(route), route)
                break
            unseen = [module for module in graph[route[-1]] if module not in seen]
            seen.update(unseen)
            routes.extend([*route, module] for module in unseen)
    return sorted(found.values(), key=len)


def main(folders: list[Path]) -> int:
    """Prints the cycles of every crate in `folders`, and returns the exit status."""
    roots = [
        root
        for folder in folders
        for manifest in sorted(folder.rglob("Cargo.toml"))
        for name in ("lib.rs", "main.rs")
        if (root := manifest.parent / "src" / name).exists()
    ]
    if not roots:
        sys.exit("no crate was found")
    status = 0
    for root in roots:
        graph = dependencies(root)
        for cycle in cycles(graph):
            status = 1
            print(f"{root.parent}: {' -> '.join([*cycle, cycle[0]])}")
            for user, used in zip(cycle, [*cycle[1:], cycle[0]], strict=True):
                print(f"    {graph[user][used]} uses {used}")
    return status


if __name__ == "__main__":
    sys.exit(main([Path(folder) for folder in sys.argv[1:] or ("crates", "python", "fuzz")]))
