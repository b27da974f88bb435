"""Includes and calls point one way, and the front ends see only the public header."""

import re
import subprocess

import pytest
from paths import BUILD, ROOT

# From the bottom up. A folder may include itself and the rows above it here, but not a folder of
# its own row.
LAYERS = [
    ["base"],
    ["store", "arrow"],
    ["lance"],
    ["expr"],
    ["index"],
    ["catalog", "options"],
    ["segment"],
    ["wal"],
    ["snapshot"],
    ["indexing"],
    ["follow", "query"],
    ["shard"],
    ["commit"],
    ["gc"],
    ["table"],
    ["repair"],
    ["write"],
    ["api"],
]
HEIGHT = {folder: height for height, row in enumerate(LAYERS) for folder in row}


def includes(folder):
    """Each quoted include under the folder, with the file that has it."""
    files = sorted(folder.rglob("*.[ch]"))
    assert files
    for file in files:
        for header in re.findall(r'^#include "([^"]+)"', file.read_text(), re.MULTILINE):
            yield file, header


def test_every_folder_has_a_layer():
    assert {folder.name for folder in (ROOT / "src").iterdir()} == set(HEIGHT)


@pytest.mark.parametrize("layer", HEIGHT)
def test_a_layer_includes_only_those_below(layer):
    allowed = {layer} | {other for other in HEIGHT if HEIGHT[other] < HEIGHT[layer]}
    upward = [
        f"{file.relative_to(ROOT)} includes {header}"
        for file, header in includes(ROOT / "src" / layer)
        if "/" in header and header.split("/")[0] not in allowed
    ]
    assert upward == []


def symbols():
    """Each symbol of the engine's objects: its name, nm's letter for it, and the source file."""
    objects = (BUILD / "tests").resolve().parent / "CMakeFiles" / "engine.dir"
    sources = [file.relative_to(ROOT) for file in (ROOT / "src").rglob("*.c")]
    command = ["nm", "--portability", "--print-file-name", "--extern-only"]
    command += [f"{source}.o" for source in sources]
    listing = subprocess.run(command, cwd=objects, capture_output=True, text=True, check=True)
    for line in listing.stdout.splitlines():
        file, name, letter = line.split()[:3]
        yield name, letter, file.removesuffix(".o:")


def test_a_layer_calls_only_those_below():
    """A prototype in a lower header could hide an upward call from the test of includes."""
    found = list(symbols())
    homes = {name: file.split("/")[1] for name, letter, file in found if letter != "U"}
    uses = [(file, name) for name, letter, file in found if letter == "U" and name in homes]
    assert len(uses) > 1000
    upward = [
        f"{file} uses {name} of {homes[name]}"
        for file, name in uses
        if (layer := file.split("/")[1]) != homes[name] and HEIGHT[homes[name]] >= HEIGHT[layer]
    ]
    assert upward == []


def test_only_the_log_names_its_files():
    """Repair and verification ask it for an entry's path, to report it or to set it aside."""
    builders = {
        file.relative_to(ROOT / "src").parts[0]
        for file in (ROOT / "src").rglob("*.c")
        if re.search(r'"[^"\n]*/wal\b', file.read_text())
    }
    assert builders == {"wal"}


def test_the_server_includes_only_the_public_header_and_the_commands_support():
    allowed = {"upwell.h", "support.h", "terminal.h"}
    foreign = [
        f"{file.relative_to(ROOT)} includes {header}"
        for file, header in includes(ROOT / "server")
        if ".." in header or not (header in allowed or (ROOT / "server" / header).exists())
    ]
    assert foreign == []


def test_the_command_line_includes_only_the_public_header():
    homes = [ROOT / "cli", ROOT / "include", ROOT / "server"]
    internal = [
        f"{file.relative_to(ROOT)} includes {header}"
        for file, header in includes(ROOT / "cli")
        if ".." in header or not any((home / header).exists() for home in [*homes, file.parent])
    ]
    assert internal == []
