"""Includes point one way, and the front ends see only the public header."""

import re

import pytest
from paths import ROOT

# From the bottom up. A folder may include itself and the rows above it here, but not a folder of
# its own row.
LAYERS = [
    ["base"],
    ["store", "arrow"],
    ["lance"],
    ["expr"],
    ["index"],
    ["lsm", "options"],
    ["query", "repair"],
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
