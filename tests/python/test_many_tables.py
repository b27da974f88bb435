"""Many open tables share threads, descriptors and memory. Each test has a process of its own."""

import json
import os
import subprocess
import sys
import textwrap

import pytest

import upwell

PREAMBLE = """
import json, os, resource, shutil, sys, time
import upwell

resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
folder = sys.argv[1]
def count(what):
    return len(os.listdir(f"/proc/self/{what}"))
def fill(db, tables):
    made = [db.create_table(f"t{n}", [{"id": 0, "v": 0}], primary_key="id") for n in range(tables)]
    for n, table in enumerate(made):
        table.upsert([{"id": 1, "v": n}])
    return made
"""


def run(program, folder):
    """What the program prints, as JSON."""
    command = [sys.executable, "-c", PREAMBLE + textwrap.dedent(program), str(folder)]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, env=env).stdout)


def test_500_writers_take_a_handful_of_threads_and_few_descriptors(tmp_path):
    program = """
        db = upwell.connect(folder, durability="os")
        db.create_table("first", [{"id": 0}]).close()  # So that imports have started their threads.
        threads = count("task")
        tables = fill(db, 500)
        tables[0].create_scalar_index("v")
        right = all(table.get(1)["v"] == n for n, table in enumerate(tables))
        during = count("task") - threads, count("fd")
        errors = [table.stats()["background_error"] for table in tables]
        for table in tables:
            table.close()
        print(json.dumps([right, any(errors), *during, count("task") - threads]))
    """
    right, failed, threads, descriptors, threads_left = run(program, tmp_path)
    assert right
    assert not failed
    assert threads <= 16
    assert descriptors <= 100
    assert threads_left == 0


def test_a_table_without_descriptors_keeps_the_writers_lock(tmp_path):
    program = """
        from command import writers_locked_out

        db = upwell.connect(folder, manual_maintenance=True)
        tables = fill(db, 60)

        def is_locked(n):
            try:
                with writers_locked_out(f"{folder}/t{n}.lance"):
                    return False
            except BlockingIOError:
                return True

        locked = [is_locked(0), is_locked(1)]
        tables[0].close_rte_writers()
        tables[1].checkpoint_lsm()
        locked += [is_locked(0), is_locked(1)]
        tables[2].close()
        print(json.dumps([*locked, is_locked(2)]))
    """
    assert run(program, tmp_path) == [True, True, False, True, False]


@pytest.mark.parametrize("made_again", [False, True])
def test_a_table_without_descriptors_notices_that_it_is_gone(tmp_path, made_again):
    program = f"""
        tables = fill(upwell.connect(folder, manual_maintenance=True), 60)
        shutil.rmtree(f"{{folder}}/t0.lance")
        if {made_again}:
            shutil.copytree(f"{{folder}}/t1.lance", f"{{folder}}/t0.lance")
        try:
            tables[0].upsert([{{"id": 5, "v": 5}}])
        except upwell.errors.NotFoundError as error:
            print(json.dumps(str(error)))
    """
    assert "dropped, moved or replaced" in run(program, tmp_path)
    assert (tmp_path / "t0.lance").exists() == made_again
    if made_again:
        assert upwell.connect(tmp_path).open_table("t0").count_rows() == 2


@pytest.mark.parametrize("shared", [True, False])
def test_tables_share_one_budget_unless_told_not_to(tmp_path, shared):
    budget, tables, batches = 16 << 20, 12, 16
    options = {} if shared else {"share_memory": False}
    with upwell.connect(tmp_path, memory_bytes=budget, durability="os", **options) as db:
        row = {"id": 0, "text": "x" * 2000}
        made = [db.create_table(f"t{n}", [row], primary_key="id") for n in range(tables)]
        for table in made:
            for first in range(0, batches * 100, 100):
                table.upsert([{**row, "id": key} for key in range(first, first + 100)])
        held = sum(table.stats()["memory_bytes"] for table in made)
        assert [table.count_rows() for table in made] == [batches * 100] * tables
    assert (held <= budget) == shared
