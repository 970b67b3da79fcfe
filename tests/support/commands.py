"""Commands that run in the background of a test, with their output in a file."""

import contextlib
import os
import re
import subprocess
import tempfile
from pathlib import Path

from support.machines import eventually


class Command:
    def __init__(self, process, log):
        self.process = process
        self._log = log

    @property
    def output(self):
        return self._log.read_text()

    def wait_for(self, pattern):
        def found():
            ended = self.process.poll() is not None
            match = re.search(pattern, self.output)
            assert match or not ended, f"it ended without {pattern!r}:\n{self.output}"
            return match

        return eventually(found, pattern, seconds=300)

    def finish(self, status=0):
        assert self.process.wait(300) == status, self.output
        assert "Traceback" not in self.output
        return self.output


class Commands(contextlib.ExitStack):
    """Kills whatever it started that still runs at the end."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self._logs = self.enter_context(tempfile.TemporaryDirectory())

    def start(self, *words, **variables):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("COLME_")}
        with tempfile.NamedTemporaryFile(dir=self._logs, delete=False) as log:
            process = subprocess.Popen(
                [str(word) for word in words],
                cwd=self.folder,
                env=inherited | {name: str(value) for name, value in variables.items()},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.callback(process.wait)
        self.callback(process.kill)
        return Command(process, Path(log.name))
