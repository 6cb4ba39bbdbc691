"""Child processes that cannot outlive their parent."""

import os
import threading
import time
from functools import cache


@cache
def end_with(parent: int) -> None:
    """End this process if its parent is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    if os.name == "posix":  # elsewhere an orphan keeps its parent's number
        threading.Thread(target=watch, daemon=True).start()
