"""A function of y = 3x + z that goes through a file, with a fault that follows from the run's id."""

import math
import os
import signal
import subprocess
import sys
import time
from pathlib import Path


def simulate(x, z):
    run, runs = int(os.environ["DOE_RUN_ID"]), Path(os.environ["DOE_RUN_FOLDER"]).parent
    with open(runs / "calls", "a") as calls:
        calls.write(f"{run}\n")
    Path("deck.txt").write_text(repr(3 * x + z))
    time.sleep(0.2)
    match run % 16:
        case 1 if not os.fork():
            sys.exit()
        case 3 if not os.fork():
            return 111.0
        case 4 if not (runs / f"died.{run}").exists():
            (runs / f"died.{run}").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        case 2 | 5:
            return math.nan
        case 8:
            raise ArithmeticError("diverged")
        case 15:
            time.sleep(600)
    return float(subprocess.check_output(["cat", "deck.txt"]))
