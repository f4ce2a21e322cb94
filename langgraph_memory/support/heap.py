"""Gives freed memory back to the operating system."""

import ctypes
import sys


def release_freed_memory() -> None:
    """glibc keeps what a thread has freed for that thread's later use. Other C libraries lack this call."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(ctypes.c_size_t(0))
