import os
import subprocess
import sys

from support.commands import DEMO


def test_a_closed_pipe_is_not_taken_for_a_difference():
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "regraft", "diff", DEMO, DEMO]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, "")
