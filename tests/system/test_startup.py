"""What a fresh process says and loads."""

import subprocess
import sys


def test_a_setting_that_does_nothing_is_pointed_out(colme_command):
    words = "simulate --algorithm c-colme --depth 3 --rounds 2 --no-report"
    assert "--depth has no effect with c-colme" in colme_command(*words.split()).finish()


def test_a_node_imports_no_heavy_library():
    code = "import sys, colme.cli.main, colme.cli.node; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "colme.node.runtime" in loaded
    assert not {"matplotlib", "networkx", "pandas", "rich", "colme.coordinator"} & set(loaded)


def test_the_help_lists_commands_by_task_and_imports_none_of_them():
    words = [sys.executable, "-X", "importtime", "-m", "colme", "--help"]
    shown = subprocess.run(words, capture_output=True, text=True, check=True)
    tasks = {
        heading: [line.split()[0] for line in lines]
        for heading, *lines in map(str.splitlines, shown.stdout.split("\n\n"))
    }
    assert tasks["Run an experiment:"] == ["run", "simulate", "sweep", "plan"]
    assert "status" in tasks["Look after a run:"]
    assert not {"numpy", "pydantic", "aiohttp"} & set(shown.stderr.split())


def test_colme_status_imports_neither_numpy_nor_aiohttp():
    code = "import sys, colme.cli.main, colme.cli.operate; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"aiohttp", "asyncio", "numpy", "colme.settings.experiment"} & set(loaded)
