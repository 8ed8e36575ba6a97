"""Spreads work over the processor's cores, and keeps its order."""

import contextlib
import gc
import io
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any

from tqdm import tqdm

from hubbub_core.errors import HubbubError

# A forked worker starts at once, and shares the loaded models' memory. Other systems cannot fork safely.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"

_work: Callable[[Any], Any]  # in a worker


def core_count() -> int:
    return os.process_cpu_count() or 1


def on_every_core[Item, Result](work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """What the work prints comes out in order too. Where processes start afresh, `work` is pickled."""
    context = multiprocessing.get_context(START_METHOD)
    pool = ProcessPoolExecutor(min(core_count(), len(items)), context, _become_a_worker, (work,))
    gc.freeze()  # a forked worker that collected one of our resamplers would wait for threads that it does not have
    try:
        outcomes = pool.map(_do, items, chunksize=min(1 + len(items) // (50 * core_count()), 8))
        for result, out, err in tqdm(outcomes, total=len(items), unit="file", delay=1, disable=None, leave=False):
            sys.stdout.write(out)
            if err:
                tqdm.write(err, sys.stderr, end="")
            yield result
    except BrokenExecutor:
        raise HubbubError(
            "a worker was killed, perhaps for lack of memory; the later files were not analysed"
        ) from None
    finally:
        gc.unfreeze()
        pool.shutdown(cancel_futures=True)


def one_ahead[Item](items: Iterator[Item]) -> Iterator[Item]:
    """Another thread makes the next item while this one is used. None of them may be None."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item


def _become_a_worker(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C then ends it at once, with no traceback
    threading.Thread(target=_end_with_the_parent, daemon=True).start()


def _end_with_the_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _do(item: object) -> tuple[Any, str, str]:
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        return _work(item), out.getvalue(), err.getvalue()
