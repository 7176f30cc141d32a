import os
import signal
import subprocess
import sys

import pytest

from support.commands import DEMO


def test_a_closed_pipe_is_not_taken_for_a_difference():
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "regraft", "diff", DEMO, DEMO]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, "")


SIGNALLED_WHILE_WRITING = """
import os, signal
from regraft.optimizer.cli import main
signal.signal({number}, signal.{handler})
os.fsync = lambda _: signal.raise_signal({number})
main()
"""


@pytest.mark.parametrize(
    ("number", "handler", "name", "status"),
    [
        (signal.SIGTERM, "SIG_DFL", "out.pb", -signal.SIGTERM),
        (signal.SIGTERM, "SIG_DFL", "out.meta", -signal.SIGTERM),
        (signal.SIGHUP, "SIG_DFL", "out", -signal.SIGHUP),
        (signal.SIGHUP, "SIG_IGN", "out", 0),
    ],
)
def test_a_signal_leaves_no_partial_file_and_an_ignored_one_stays_ignored(tmp_path, number, handler, name, status):
    script = SIGNALLED_WHILE_WRITING.format(number=int(number), handler=handler)
    command = [sys.executable, "-P", "-c", script, "optimize", DEMO, "-o", tmp_path / name]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (status, "")
    assert [path.name for path in tmp_path.iterdir()] == ([] if status else [name])
