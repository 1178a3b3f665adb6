"""Files of tensors in shared memory, which this user's other processes open by a link.

They are anonymous, so they are freed even if the run is killed, and a container's small /dev/shm
does not limit them.
"""

import os
from pathlib import Path
from typing import BinaryIO

import numpy as np
import safetensors.numpy


class MemoryFiles:
    def __init__(self) -> None:
        self._files: dict[Path, BinaryIO] = {}

    def save(self, tensors: dict[str, np.ndarray], path: Path) -> None:
        file = self._files[path] = os.fdopen(os.memfd_create(path.name), "wb")
        file.write(safetensors.numpy.save(tensors, metadata={"format": "pt"}))
        file.flush()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(f"/proc/{os.getpid()}/fd/{file.fileno()}")

    def free_unlinked(self) -> None:
        """Frees the files whose links have been deleted."""
        for path in [each for each in self._files if not each.is_symlink()]:
            self._files.pop(path).close()
