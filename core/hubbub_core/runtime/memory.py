"""Suits Python's memory management to a service, which makes and drops the same large batches twice a second."""

import gc

import numpy as np

_LARGEST_REUSED_BYTES = 31 * 2**20  # glibc allows 32 MB


def tune_memory() -> None:
    """Call it once the modules are loaded. Under load it saves some CPU, and costs some memory."""
    gc.freeze()  # the modules stay for ever, so no later collection need look at them
    gc.set_threshold(5_000, 5, 5)
    # glibc gives large blocks back to the kernel, which must clear their pages again at the next use. Once it has
    # freed a block, it keeps all that are smaller.
    np.empty(_LARGEST_REUSED_BYTES, np.uint8)
