"""A followed file under the real logrotate."""

import random
import subprocess

import pytest

from colme.node.io.ingest.following import Follower

pytestmark = pytest.mark.system


class Log:
    def __init__(self, folder, directives):
        (folder / "logs").mkdir()
        self.folder, self.path = folder, folder / "logs" / "sensor.log"
        self.path.touch()
        (folder / "conf").write_text(
            "\n".join([f"{self.path} {{", "rotate 99", *directives, "}\n"])
        )
        (folder / "conf").chmod(0o644)
        self.written, self.seen, self.follower = [], [], Follower(self.path, None)

    def write(self, text):
        with self.path.open("a") as file:
            file.write(text)

    def add_line(self):
        self.written.append(f"line {len(self.written)}")
        self.write(f"{self.written[-1]}\n")

    def rotate(self):
        self._wait_for_the_files_clock()
        words = ["logrotate", "--force", "--state", self.folder / "status", self.folder / "conf"]
        subprocess.run(words, check=True)
        self._wait_for_the_files_clock()

    def _wait_for_the_files_clock(self):
        """It ticks every few milliseconds, and real rotations are further apart than that."""
        (probe := self.folder / "probe").touch()
        before = probe.stat().st_mtime_ns
        while probe.stat().st_mtime_ns == before:
            probe.touch()

    def read(self):
        while (lines := self.follower.read(32)) is not None:
            self.seen += [text for _, text in lines]
        return self.seen

    def restart(self):
        self.follower.close()
        self.follower = Follower(self.path, self.follower.position)


@pytest.fixture
def log(tmp_path, directives):
    log = Log(tmp_path, directives.split(", "))
    log.read()
    yield log
    log.follower.close()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "directives",
    [
        f"{way}{more}"
        for way in ("create", "copytruncate", "copy")
        for more in ("", ", extension .log", ", olddir old, createolddir")
    ],
)
def test_each_line_counts_once(log, seed):
    rng = random.Random(seed)
    log.add_line()
    log.read()
    for _ in range(30):
        rng.choice([log.add_line, log.add_line, log.read, log.rotate, log.restart])()
    assert log.read() == log.written


@pytest.mark.parametrize("directives", ["copy"])
def test_a_copy_that_ends_within_a_line_does_not_split_it(log):
    log.write("20\n21\n")
    log.read()
    log.write("2")
    log.rotate()
    log.write("2\n")
    log.restart()
    assert log.read() == ["20", "21", "22"]


@pytest.mark.parametrize("directives", ["copytruncate"])
def test_one_repeated_line_is_new_after_a_copy_and_the_doubt_is_told(log, caplog):
    log.write("0\n0\n")
    log.read()
    log.rotate()
    log.write("0\n0\n0\n")
    log.restart()
    assert log.read() == ["0"] * 5
    assert "count twice" in caplog.text


@pytest.mark.parametrize("lines_read", [0, 1])
@pytest.mark.parametrize("directives", ["create, olddir ../away, createolddir"])
def test_lines_moved_out_of_sight_are_warned_of(log, caplog, lines_read):
    log.write("1\n" * lines_read)
    log.read()
    log.write("2\n")
    log.rotate()
    log.write("3\n")
    log.restart()
    assert log.read() == ["1"] * lines_read + ["3"]
    assert "`olddir` outside its folder" in caplog.text
