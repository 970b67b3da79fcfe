import itertools
import os
import random
import shutil

import pytest

from colme.node.io.ingest.following import Follower


class Log:
    """A file that is written and rotated, and a reader that may be started again."""

    def __init__(self, folder):
        self.path = folder / "sensor.log"
        self.path.touch()
        self.seen = []
        self._follower = Follower(self.path, None)
        self._clock = itertools.count(10**18, 10**9)
        self._stamp(self.path)

    def _stamp(self, path):
        os.utime(path, ns=(0, next(self._clock)))

    def write(self, text, suffix=""):
        path = self.path.with_name(self.path.name + suffix)
        with path.open("a") as file:
            file.write(text)
        self._stamp(path)

    def rotate(self, *, by_copy=False):
        for number in reversed(range(1, len(list(self.path.parent.iterdir())))):
            os.rename(f"{self.path}.{number}", f"{self.path}.{number + 1}")  # noqa: PTH104
        first = self.path.with_name("sensor.log.1")
        if by_copy:
            shutil.copy(self.path, first)
            self._stamp(first)
            self.path.write_text("")
        else:
            self.path.rename(first)
        self.write("")

    def read(self, size=16):
        while (lines := self._follower.read(size)) is not None:
            self.seen += [text for _, text in lines]
        return self.seen

    def restart(self):
        self.close()
        self._follower = Follower(self.path, self._follower.position)

    def close(self):
        self._follower.close()


@pytest.fixture
def log(tmp_path):
    log = Log(tmp_path)
    yield log
    log.close()


def test_half_a_line_waits_for_its_end(log):
    log.write("1\n2")
    assert log.read() == ["1"]
    log.restart()
    log.write("3\n")
    assert log.read() == ["1", "23"]


def test_a_writer_may_go_on_with_the_rotated_file(log):
    log.write("1\n")
    log.read()
    log.rotate()
    log.read()
    log.write("2\n3", ".1")
    log.write("4\n")
    assert log.read() == ["1", "2", "3", "4"]


def test_a_new_file_with_the_same_lines_is_new(log):
    for _ in range(3):
        log.write("1\n1\n")
        log.read()
        log.rotate()
        log.restart()
    assert log.seen == ["1"] * 6


@pytest.mark.parametrize("again", ["3\n", "3\n4\n5\n6\n"], ids=["shorter", "longer"])
def test_a_truncated_file_is_read_from_its_start(log, again, caplog):
    log.write("1\n2\n")
    log.read()
    log.path.write_text(again)
    assert log.read() == ["1", "2", *again.split()]
    assert "no longer holds the 2 lines" in caplog.text


@pytest.mark.parametrize("restart", [False, True])
def test_a_file_replaced_by_a_longer_copy_goes_on(log, tmp_path, restart):
    log.write("1\n2\n")
    log.read()
    (tmp_path / "new").write_text("1\n2\n3\n")
    (tmp_path / "new").replace(log.path)
    if restart:
        log.restart()
    assert log.read() == ["1", "2", "3"]


def test_a_file_that_is_deleted_and_comes_back(log):
    log.write("1\n")
    log.read()
    log.path.unlink()
    assert log.read() == ["1"]
    log.write("2\n")
    assert log.read() == ["1", "2"]


@pytest.mark.parametrize("by_copy", [False, True], ids=["rename", "copytruncate"])
@pytest.mark.parametrize("seed", range(15))
def test_each_line_is_read_once_whatever_happens(log, seed, by_copy):
    rng, written = random.Random(seed), []
    log.read()
    for _ in range(40):
        action = rng.choice(["write", "write", "read", "rotate", "restart"])
        if action == "write":
            written.append(str(len(written)))
            log.write(f"{written[-1]}\n")
        elif action == "read":
            assert log.read(rng.randint(1, 9)) == written
        elif action == "rotate":
            log.rotate(by_copy=by_copy)
        else:
            log.restart()
    assert log.read() == written
