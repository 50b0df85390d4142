"""How every command ends when it cannot go on."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from textdet_torch.errors import TextDetError


@contextmanager
def one_line_errors() -> Iterator[None]:
    """End with the cause on one line and status 2, or quietly if the reader has gone away."""
    try:
        yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)
    except (TextDetError, OSError, MemoryError, RuntimeError) as error:
        is_full = isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
        if isinstance(error, RuntimeError) and not is_full:
            raise
        print(
            "error:",
            "out of memory" if is_full else " ".join(str(error).split("\n")),
            file=sys.stderr,
        )
        sys.exit(2)
