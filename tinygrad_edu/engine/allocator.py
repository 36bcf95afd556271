"""Asks the C library to keep a step's memory for the next step.

A step frees its whole graph at once. By default glibc hands that memory back to Linux, only to
fault it in again a moment later, which doubles the time of a convolutional network's step.
"""

import ctypes
import os
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def keep_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc" and "MALLOC_TRIM_THRESHOLD_" not in os.environ:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 32 * 2**20)  # the most: a larger block is always handed back
        mallopt(M_TRIM_THRESHOLD, 512 * 2**20)
