"""Runs what the docs show, a page at a time, on free ports of loopback.

Commands that need Docker, other machines or a broker are run by containers/, lab/ and live/, with
the addresses of what those tests set up.
"""

import contextlib
import csv
import os
import re
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from support.live import clean_environment, free_port
from support.pages import ROOT, blocks, command_lines

pytestmark = pytest.mark.system

NOT_HERE = re.compile(r"make test|\. \.venv|pip install|.*mqtts://|.*mqtt://HOST")
SERVER = re.compile(r"(.*\bcolme (coordinator|node) .*?)( &)?")
PRELUDE = f"""
set -e -o pipefail
make() {{ command make -f {ROOT}/Makefile VENV={sys.prefix} -o {sys.prefix}/installed "$@"; }}
listening() {{ until (: </dev/tcp/127.0.0.1/$1) 2>/dev/null; do kill -0 $!; sleep 0.1; done; }}
"""


class Shell:
    def __init__(self, folder):
        self.folder = folder
        self.ports = {port: free_port() for port in ("7400", "7401", "7402")}
        (folder / "examples").symlink_to(ROOT / "examples")

    def localised(self, text):
        # A run that is slowed down for somebody to watch need not be here.
        text = re.sub(r"(colme run .*--interval) [\d.]+", r"\1 0.001", text)
        text = re.sub(r"hub\.example\.org|0\.0\.0\.0", "127.0.0.1", text)
        return re.sub(r"\b740[012]\b", lambda port: str(self.ports[port[0]]), text)

    def run(self, lines):
        """Servers go to the background, and are ended with the script."""
        script = [PRELUDE, "export COLME_COORDINATOR=127.0.0.1:7400"]
        for line in lines:
            if server := SERVER.fullmatch(line):
                port = 7400 if server[2] == "coordinator" else 7402 if "7402" in line else 7401
                script.append(f"COLME_LISTEN={port} {server[1]} &\nlistening {port}")
            elif not NOT_HERE.match(line):
                script.append(line)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        with (self.folder / "log").open("w") as log:
            process = subprocess.Popen(
                ["bash", "-c", self.localised("\n".join(script))],
                cwd=self.folder,
                env=clean_environment(PATH=path),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            status = process.wait()
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        output = (self.folder / "log").read_text()
        assert status == 0, output
        assert "Traceback" not in output
        return output


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


@pytest.mark.parametrize(
    ("page", "reports"), [("README", 2), ("faults", 1), ("false-messages", 2), ("watching", 3)]
)
def test_pages_that_leave_reports(shell, page, reports):
    shell.run(command_lines(page))
    assert len(list(shell.folder.glob("results/*/report.html"))) == reports


def test_figures(shell):
    ((_, text),) = blocks("figures", "python")
    (shell.folder / "shown.py").write_text(text)
    assert "B-ColME: b-colme (3 runs)" in shell.run([*command_lines("figures"), "python shown.py"])
    assert all((shell.folder / name).exists() for name in ("two.pdf", "two.svg", "curve.csv"))


def test_data(shell):
    assert "Read 2 agents and 4 samples" in shell.run(command_lines("data"))


def test_experiments_and_the_papers_figures(shell):
    shell.run(command_lines("experiments"))
    for name in ("curves.pdf", "comparison.html", "results/paper/figure.png"):
        assert (shell.folder / name).stat().st_size > 10_000
    with (shell.folder / "results/paper/sweep.csv").open() as table:
        runs = {row["algorithm"]: row for row in csv.DictReader(table) if row["oracle"] == "false"}
    for algorithm, authors in {"b-colme": (916, 1025), "c-colme": (854, 1076)}.items():
        ours = [int(runs[algorithm][f"wrong_estimates_{share}pct_round"]) for share in (10, 1)]
        assert ours == pytest.approx(authors, rel=0.08)


def test_security(shell):
    assert '"state":"waiting"' in shell.run(command_lines("security")).replace(" ", "")


def test_privacy(shell):
    private_coordinator, private_node = command_lines("privacy")
    (shell.folder / "sales.txt").write_text("1\n0\n1\n")
    reported = "until colme estimates --csv | grep '^shop-7,.*,3,'; do sleep 0.2; done"
    assert "keeping --privacy 0.5" in shell.run([private_coordinator, private_node, reported])


def test_python(shell):
    experiments, data, agent, *algorithms = (text for _, text in blocks("python", "python"))
    embedded = f"async def main():\n{textwrap.indent(agent, '    ')}\nasyncio.run(main())\n"
    program = "\n".join(
        ["import asyncio", experiments, data, embedded, *algorithms, "print(result.status)"]
    )
    (shell.folder / "shown.py").write_text(shell.localised(program))
    lines = ["colme coordinator --live", "python shown.py", *command_lines("python")]
    assert {"21.4", "complete"} <= set(shell.run(lines).splitlines())


def test_models(shell):
    (shell.folder / "shown.py").write_text(
        "\n".join(text for _, text in blocks("models", "python"))
    )
    assert "weather=rain" in shell.run([*command_lines("models"), "python shown.py"])
    for name in ("sales/coefficients.csv", "predicted.csv", "chances.csv", "days/report.html"):
        assert (shell.folder / name).stat().st_size > 10_000


def test_testing(shell):
    ((_, text),) = blocks("deploying", "python")
    (shell.folder / "test_shown.py").write_text(text)
    assert "1 passed" in shell.run(["pytest test_shown.py"])


def test_live(shell):
    ((_, gateway),) = blocks("live", "python")
    program = f"async def main():\n{textwrap.indent(gateway, '    ')}\nasyncio.run(main())\n"
    (shell.folder / "shown.py").write_text(shell.localised(f"import asyncio, colme\n{program}"))
    output = shell.run([*command_lines("live"), "python shown.py"])
    assert '{"accepted":2,' in output and '{"agent":"boiler-7",' in output
    assert '{"agent":"boiler-8","estimate":61.0,' in output and '"metric":"humidity"' in output
    assert "21.4 1" in output.splitlines()
    assert (shell.folder / "checkpoint.db").exists() and (shell.folder / "coordinator.db").exists()
