"""Each method's whole Berlin command with an empty cache, against openSMILE merely extracting eGeMAPS."""

import sys
import tempfile
from pathlib import Path

from commands import cold_run, measure
from harness import corpus_files, peer_python, processor

METHODS = sys.argv[1:] or ["hybrid", "vq", "mfcc", "plca", "auditory"]
OPENSMILE = (
    "import sys, opensmile; smile = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02);"
    "[smile.process_file(path) for path in sys.argv[1:]]"
)


def main() -> None:
    peer = measure([peer_python("opensmile", ["opensmile>=2.5"]), "-c", OPENSMILE, *corpus_files()]).seconds
    print(f"{processor()}\neGeMAPS alone, one process: {peer:.1f} s")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        cold_run(folder, "data.takes=1")  # compiles the kernels, as the first run after installing does
        main_job = cold_run(folder, "experiment=berlin_stm").seconds
        print(f"berlin_stm: {main_job:.1f} s, {main_job / peer:.2f} times eGeMAPS")
        for method in METHODS:
            seconds = cold_run(folder, f"experiment=berlin_{method}").seconds
            print(f"berlin_{method}: {seconds:.1f} s, {seconds / main_job:.2f} times berlin_stm")


if __name__ == "__main__":
    main()
