"""Run a command once for every moment at which it could be killed or find the disk full.

As a script: FAULT FOLDER ARGUMENT... Each run has its own copy of FOLDER/start as its working folder, and the last line
of output says how each ended. It is a process apart so that it can fork: one that holds TensorFlow cannot.
"""

import contextlib
import errno
import itertools
import json
import os
import resource
import shutil
import signal
import sys
from pathlib import Path

from regraft.optimizer.cli import invoke

# Python's audit events for the system calls that change a disk. The exchange of two folders goes through ctypes.
GROWING = ("open", "os.mkdir", "os.symlink", "os.link", "os.rename")
CHANGING = (*GROWING, "os.remove", "os.rmdir", "ctypes.dlsym")
BYTES_A_STEP = 2501


def from_the_nth(events, n, action):
    count = itertools.count()

    def hook(event, arguments):
        only_reads = event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if event in events and not only_reads and next(count) >= n:
            action()

    sys.addaudithook(hook)


def no_space():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def limit_files(n, handler):
    signal.signal(signal.SIGXFSZ, handler)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (n * BYTES_A_STEP, n * BYTES_A_STEP))


FAULTS = {
    "killed between calls": lambda n: from_the_nth(CHANGING, n, lambda: os.kill(os.getpid(), signal.SIGKILL)),
    "killed within a write": lambda n: limit_files(n, signal.SIG_DFL),
    "full between calls": lambda n: from_the_nth(GROWING, n, no_space),
    "full within a write": lambda n: limit_files(n, signal.SIG_IGN),
}


def main(fault, folder, *arguments):
    sys.dont_write_bytecode = True
    with contextlib.chdir(shutil.copytree(Path(folder, "start"), Path(folder, "whole"))):
        assert invoke(arguments) == 0
    sys.stdout.flush()
    statuses = []
    while statuses[-1:] != [0]:
        copy = shutil.copytree(Path(folder, "start"), Path(folder, str(len(statuses))))
        if (child := os.fork()) == 0:
            os.chdir(copy)
            FAULTS[fault](len(statuses))
            os._exit(invoke(arguments))
        statuses.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        assert len(statuses) < 200, "the command never succeeds"
    print(json.dumps(statuses))


if __name__ == "__main__":
    main(*sys.argv[1:])
