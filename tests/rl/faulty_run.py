"""`vwjax train smoke`, whose fourth save meets a fault: python -m ... kill|full-disk FOLDER"""

import os
import resource
import signal
import sys
from pathlib import Path

from vwjax.cli.main import main

fault, folder = sys.argv[1], Path(sys.argv[2])
FOURTH = str(folder / "checkpoints/7")


def strike(event, arguments):
    if fault == "kill" and event == "os.rename" and str(arguments[0]).startswith(FOURTH):
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "full-disk" and event == "os.mkdir" and str(arguments[0]).startswith(FOURTH):
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))  # writes past it fail


sys.addaudithook(strike)
sys.exit(main(["train", "smoke", "--checkpoint-every", "2", "--out", str(folder)]))
