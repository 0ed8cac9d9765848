"""How a training command's process joins other hosts, and how it stops on a signal."""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from typer import Exit

import jaxmt
from jaxmt.errors import Interrupted


def join_hosts(
    coordinator: str | None, hosts: int | None, host_id: int | None, detect: bool
) -> bool:
    """Connect to the other hosts if any option asks for it, and return whether this one prints."""
    if not detect and coordinator is None and hosts is None and host_id is None:
        return True
    from jaxmt.system import parallel

    # Gloo announces its connections on standard output, which is for results. So results go to a
    # copy of file descriptor 1, and the descriptor itself is pointed at standard error.
    sys.stdout = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    jaxmt.connect(coordinator, hosts, host_id, detect)
    if not parallel.is_main_host():
        logging.getLogger("jaxmt").setLevel(logging.ERROR)
    return parallel.is_main_host()


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Exit with the shell's status for a signal, once training has saved its state."""
    # Outside the training loop nothing is unsaved, so Ctrl-C need not wait for a library call.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    except Interrupted as interruption:
        print(interruption, file=sys.stderr)
        raise Exit(128 + interruption.signal_number) from None
