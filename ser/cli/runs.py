"""`ser compare`."""

from argparse import Namespace

from ser.evaluation.compare import comparison, find_runs


def compare(arguments: Namespace) -> int:
    print(comparison(find_runs(arguments.runs)))
    return 0
