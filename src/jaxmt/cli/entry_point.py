"""The `jaxmt` program: it sets up logging, runs a command, and turns errors into one line."""

import logging
import sys
from contextlib import suppress

from jaxmt.cli.commands import app
from jaxmt.errors import JaxmtError, advice_on_memory
from jaxmt.system import runtime, storage


class _StderrHandler(logging.Handler):
    """This looks up sys.stderr for each message, because the progress bar replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    runtime.keep_freed_memory()
    runtime.collect_garbage_rarely()
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    _log_to_stderr()
    try:
        with advice_on_memory("Give less input at a time, or use a machine with more memory."):
            _run_and_flush()
    except JaxmtError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {_describe_os_error(error)}")


def _log_to_stderr() -> None:
    log = logging.getLogger("jaxmt")
    log.addHandler(_StderrHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    logging.getLogger("absl").setLevel(logging.ERROR)


def _run_and_flush() -> None:
    """Run the command and flush its output, since a failure at Python's exit gets no message."""
    try:
        app()
    finally:
        try:
            sys.stdout.flush()
        except OSError:
            with suppress(OSError):
                sys.stdout.close()  # Otherwise Python would try to flush once more.
            raise


def _describe_os_error(error: OSError) -> str:
    """Add the remedy to a full disk that was met outside `storage`, as by redirected output."""
    if error.errno not in storage.FULL_DISK:
        return str(error)
    destination = error.filename or "the output"
    return f"Could not write {destination}: {error.strerror}. {storage.FULL_DISK[error.errno]}."
