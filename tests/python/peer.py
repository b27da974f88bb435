"""The release of LanceDB under test. Tests call it by its current names.

LanceDB 0.41 renamed its LSM calls. Importing this module gives an older release the new names, so
that one test serves every release.
"""

import importlib

import lancedb
import pytest

RELEASE = tuple(int(part) for part in lancedb.__version__.split(".")[:2])

OLD_NAMES = {
    "enable_rte": "set_lsm_write_spec",
    "disable_rte": "unset_lsm_write_spec",
    "get_rte_spec": "get_lsm_write_spec",
    "checkpoint_rte": "checkpoint_lsm",
    "flush_rte": "flush_lsm",
    "compact_rte": "compact_lsm",
    "get_rte_stats": "get_lsm_stats",
    "close_rte_writers": "close_lsm_writers",
    "use_rte": "use_lsm",
}


def _give_new_names():
    for name in ("table", "remote.table", "query", "merge"):
        module = importlib.import_module(f"lancedb.{name}")
        for owner in vars(module).values():
            for new, old in OLD_NAMES.items():
                if isinstance(owner, type) and old in vars(owner):
                    setattr(owner, new, vars(owner)[old])
    lancedb.RTEWriteSpec = lancedb.LsmWriteSpec


if RELEASE < (0, 41):
    _give_new_names()

RTEWriteSpec = lancedb.RTEWriteSpec


def since(*release):
    """Marks a test of something that earlier releases lack."""
    name = ".".join(map(str, release))
    return pytest.mark.skipif(release > RELEASE, reason=f"needs LanceDB {name}")
