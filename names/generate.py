"""Writes the names in lancedb.txt into the front ends' sources. With --check it only compares.

A source asks for them with two comment lines, and what lies between the two is replaced:

    # names/generate.py: methods
    # end of generated names

`methods` gives the current name to each renamed method of the enclosing class, unless the class
defines that name itself because its result differs. `types` does the same for a module's types.
`table` lists the pairs, for code that renames as it runs. The output is plain source, so type
checkers and editors see it, and building needs no generator.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
SOURCES = ("python/upwell/**/*.py", "node/src/*.ts", "server/*.c")
REGION = re.compile(
    r"^( *)\S+ names/generate\.py: (\w+).*\n((?:.*\n)*?) *\S+ end of generated names", re.MULTILINE
)
CLASS = re.compile(r"^(?:export )?(?:abstract )?class (\w+)", re.MULTILINE)


class Name(NamedTuple):
    kind: str
    old: str
    current: str


def read_names() -> list[Name]:
    lines = (ROOT / "names" / "lancedb.txt").read_text().splitlines()
    return [Name(*line.split()) for line in lines if line and not line.startswith("#")]


def pairs(kind: str) -> list[tuple[str, str]]:
    return [(name.old, name.current) for name in read_names() if name.kind == kind]


def camel(name: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)


def enclosing_class(before: str) -> tuple[str, str]:
    """Its name, and its source so far."""
    *_, last = CLASS.finditer(before)
    return last[1], before[last.start() :]


def defines(body: str, method: str) -> bool:
    return bool(re.search(rf"^ +(async )?(def )?{method}(\(| =)", body, re.MULTILINE))


def python(part: str, before: str) -> Iterator[str]:
    if part == "methods":
        _, body = enclosing_class(before)
        for old, current in pairs("call"):
            if defines(body, old) and not defines(body, current):
                yield f"{current} = {old}"
    elif part == "types":
        yield from (f"{current} = {old}" for old, current in pairs("type"))
    else:
        yield "CURRENT_FIELDS = {"
        yield from (f'    "{old}": "{current}",' for old, current in pairs("field"))
        yield "}"


def typescript(part: str, before: str) -> Iterator[str]:
    if part == "methods":
        owner, body = enclosing_class(before)
        for old, current in (map(camel, pair) for pair in pairs("call")):
            if defines(body, old) and not defines(body, current):
                yield f"/** LanceDB's current name for `{old}`. */"
                yield f'{current}(...args: Parameters<{owner}["{old}"]>) {{'
                yield f"  return this.{old}(...args);"
                yield "}"
    elif part == "types":
        yield from (f"export type {current} = {old};" for old, current in pairs("type"))
    else:
        yield "export const CURRENT_FIELDS = {"
        yield from (f'  {camel(old)}: "{camel(current)}",' for old, current in pairs("field"))
        yield "} as const;"


def c(part: str, before: str) -> Iterator[str]:
    for kind, old, current in read_names():
        if kind != "type":
            yield f'{{NAME_OF_{kind.upper()}, "{old}", "{current}"}},'


def regenerated(path: Path) -> str:
    text, language = path.read_text(), {".py": python, ".ts": typescript, ".c": c}[path.suffix]

    def fill(region: re.Match[str]) -> str:
        lines = language(region[2], text[: region.start()])
        made = "".join(f"{region[1]}{line}\n" for line in lines)
        return text[region.start() : region.start(3)] + made + text[region.end(3) : region.end()]

    return REGION.sub(fill, text)


def outdated() -> list[Path]:
    paths = (path for pattern in SOURCES for path in sorted(ROOT.glob(pattern)))
    return [path for path in paths if regenerated(path) != path.read_text()]


if __name__ == "__main__":
    if sys.argv[1:] not in ([], ["--check"]):
        sys.exit("usage: generate.py [--check]")
    for path in outdated():
        if sys.argv[1:]:
            sys.exit(f"{path.relative_to(ROOT)} is out of date; run names/generate.py")
        path.write_text(regenerated(path))
