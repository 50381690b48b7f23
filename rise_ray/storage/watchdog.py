"""A check that runs beside the main thread's work, and stops that work when it fails."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Not SIGINT, which a job in the background ignores and Ray Train takes over.
_SIGNAL = signal.SIGUSR1


@contextmanager
def run_watchdog(check: Callable[[], None], seconds: float) -> Iterator[None]:
    """Calls `check` every so many seconds, and raises from the block what it raises.

    Python can interrupt only its main thread. In any other, the error waits for the block's end.
    """
    ended, main = threading.Event(), threading.current_thread() is threading.main_thread()
    errors: list[Exception] = []

    def repeat() -> None:
        try:
            while not ended.wait(seconds):
                check()
        except Exception as error:
            errors.append(error)
            if main and not ended.is_set():
                signal.pthread_kill(threading.main_thread().ident or 0, _SIGNAL)

    # Ray's blocking calls give way to a KeyboardInterrupt, and to no other error.
    before = signal.signal(_SIGNAL, signal.default_int_handler) if main else None
    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        try:
            yield
        finally:
            ended.set()
            thread.join()
    except KeyboardInterrupt:
        if not errors:
            raise
    finally:
        if main:
            signal.signal(_SIGNAL, before)
    if errors:
        raise errors[0] from None
