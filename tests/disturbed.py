"""Runs `ser train` once for each disturbance, in forks that share one set of imports.

    python disturbed.py DISTURBANCES ARGUMENT...

DISTURBANCES is JSON. A number limits the size of files. [name, count] is `kill -9` just before the
count-th rename to a path that matches the pattern `name`. It prints each run's exit status, as JSON.
"""

import json
import os
import resource
import signal
import sys
from fnmatch import fnmatch
from pathlib import Path

import sklearn.model_selection  # noqa: F401
import torch._dynamo  # noqa: F401

import ser.training  # noqa: F401
from ser.cli import main


def kill_before_rename(pattern, count):
    replace, seen = Path.replace, []

    def replace_or_die(source, target):
        if fnmatch(str(target), pattern):
            seen.append(target)
            if len(seen) == count:
                os.kill(os.getpid(), signal.SIGKILL)
        return replace(source, target)

    Path.replace = replace_or_die


if __name__ == "__main__":
    statuses = []
    for disturbance in json.loads(sys.argv[1]):
        if (child := os.fork()) == 0:
            if isinstance(disturbance, int):
                resource.setrlimit(resource.RLIMIT_FSIZE, (disturbance, disturbance))
            else:
                kill_before_rename(*disturbance)
            os._exit(main(["train", *sys.argv[2:]]))
        statuses.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    print(json.dumps(statuses))
