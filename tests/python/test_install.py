"""The release build, installed into a scratch prefix and used as another project would."""

import os
import re
import shlex
import subprocess

import pytest
from paths import ROOT

RELEASE = ROOT / "build" / "release"
CONSUMER = ROOT / "tests" / "install"
TITLE = "wool socks"


def output(*command, **environment):
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Staged under DESTDIR, so the files are used away from the prefix they were meant for."""
    assert (RELEASE / "upwell").exists(), "run make first"
    stage = tmp_path_factory.mktemp("stage")
    output("cmake", "--install", RELEASE, "--prefix", "/opt/upwell", DESTDIR=str(stage))
    return stage / "opt" / "upwell"


@pytest.fixture(scope="module")
def libraries(prefix):
    (archive,) = prefix.rglob("libupwell.a")
    return archive.parent


def pkg_config(libraries, *options):
    path = str(libraries / "pkgconfig")
    return shlex.split(output("pkg-config", *options, "upwell", PKG_CONFIG_PATH=path))


def check_program(program, prefix, libraries, *, shared):
    table = program.with_suffix(".lance")
    assert ("libupwell.so.0" in output("readelf", "-d", program)) == shared
    assert output(program, table, TITLE, LD_LIBRARY_PATH=str(libraries)) == TITLE + "\n"
    assert TITLE in output(prefix / "bin" / "upwell", "get", table, "7")


@pytest.mark.parametrize("compiler", ["cc -std=c11", "c++ -std=c++11 -x c++"])
def test_shared_library_through_pkg_config(prefix, libraries, tmp_path, compiler):
    program = tmp_path / "consumer"
    strict = [*compiler.split(), "-Wall", "-Wextra", "-pedantic", "-Werror"]
    flags = pkg_config(libraries, "--cflags", "--libs")
    output(*strict, CONSUMER / "consumer.c", "-o", program, *flags)
    check_program(program, prefix, libraries, shared=True)


def test_static_library_through_pkg_config(prefix, libraries, tmp_path):
    program = tmp_path / "consumer"
    flags = pkg_config(libraries, "--cflags", "--libs", "--static")
    flags[flags.index("-lupwell")] = "-l:libupwell.a"
    output("cc", CONSUMER / "consumer.c", "-o", program, *flags)
    check_program(program, prefix, libraries, shared=False)


def test_both_libraries_through_find_package(prefix, libraries, tmp_path):
    output("cmake", "-S", CONSUMER, "-B", tmp_path, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    output("cmake", "--build", tmp_path)
    check_program(tmp_path / "with_shared", prefix, libraries, shared=True)
    check_program(tmp_path / "with_static", prefix, libraries, shared=False)


@pytest.mark.parametrize(("name", "table"), [("libupwell.so", "-D"), ("libupwell.a", "-g")])
def test_a_library_exports_exactly_the_header(prefix, libraries, name, table):
    header = (prefix / "include" / "upwell.h").read_text()
    declared = set(re.findall(r"^UPW_(?:API|CALL) [^(]*\b(upw_\w+)\(", header, re.MULTILINE))
    symbols = output("nm", table, "--defined-only", libraries / name)
    assert set(re.findall(r"^[0-9a-f]+ \w (\S+)$", symbols, re.MULTILINE)) == declared


def test_every_version_agrees(prefix, libraries):
    (version,) = pkg_config(libraries, "--modversion")
    assert f'#define UPW_VERSION "{version}"' in (prefix / "include" / "upwell.h").read_text()
    assert version in output(prefix / "bin" / "upwell", "--version")
