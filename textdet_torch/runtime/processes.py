"""Worker processes that need nothing of the host program: no fork, and not its main module."""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_PROGRAM = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    "from textdet_torch.runtime.processes import serve; serve()"
)
_BROKEN = (OSError, EOFError, ValueError, pickle.UnpicklingError)


class Processes(Generic[T, R]):
    """Runs ``function`` in a process once those have started, and until then in this thread."""

    def __init__(self, function: Callable[[T], R], cores: int) -> None:
        self._function, self._cores = function, cores
        self._all: list[subprocess.Popen[bytes]] = []
        self._idle: SimpleQueue[subprocess.Popen[bytes] | None] = SimpleQueue()
        self.started = self._serving = self._closed = False

    def start(self, count: int) -> None:
        """Return at once. If they cannot start, as in a frozen program, threads go on working."""
        self.started = True
        if getattr(sys, "frozen", False) or not sys.executable:
            return
        environment = os.environ | {
            "OMP_NUM_THREADS": str(self._cores),
            "OPENCV_FOR_THREADS_NUM": str(self._cores),
        }
        with suppress(OSError):
            for _ in range(count):
                pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
                # In a session of its own, Ctrl-C reaches only the caller, who then ends it.
                self._all.append(
                    subprocess.Popen(
                        [sys.executable, "-P", "-c", _PROGRAM],
                        env=environment,
                        start_new_session=True,
                        **pipes,
                    )
                )
            threading.Thread(target=self._introduce, daemon=True).start()

    def _introduce(self) -> None:
        from PIL import Image, ImageFile

        with suppress(*_BROKEN, pickle.PicklingError, AttributeError, TypeError):
            # The host's own choices about images must hold there too.
            setup = pickle.dumps(
                (Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES, self._function)
            )
            for process in self._all:
                _send(process, sys.path)
            for process in self._all:
                _send(process, setup)
            for process in self._all:
                _receive(process)
                self._idle.put(process)
            self._serving = True

    def run(self, argument: T) -> R:
        """``function(argument)``."""
        if not self._serving:
            return self._function(argument)
        process = self._idle.get()
        try:
            if process:
                _send(process, argument)
                succeeded, result = _receive(process)
        except (*_BROKEN, pickle.PicklingError, AttributeError, TypeError):
            process = None  # Its share of the work goes back to a thread.
        finally:
            self._idle.put(process)
        if process is None:
            if self._closed:
                raise EOFError("the job has ended")
            return self._function(argument)
        if not succeeded:
            raise result
        return result

    def close(self) -> None:
        """End the processes."""
        self._closed = True
        for process in self._all:
            process.kill()
            with suppress(OSError), process:  # Leaving the block closes its pipes and waits for it.
                pass


def _send(process: "subprocess.Popen[bytes]", message: object) -> None:
    assert process.stdin is not None
    process.stdin.write(pickle.dumps(message))
    process.stdin.flush()


def _receive(process: "subprocess.Popen[bytes]") -> Any:
    assert process.stdout is not None
    return pickle.load(process.stdout)


def serve() -> None:
    """A worker's life, which ends when its parent closes the pipe or dies."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must not get among the answers.

    def answer(message: object) -> None:
        answers.write(pickle.dumps(message))
        answers.flush()

    with suppress(EOFError, BrokenPipeError):
        # Read first, so that the parent can go on to the next.
        setup = pickle.load(sys.stdin.buffer)
        from PIL import Image, ImageFile

        from textdet_torch.runtime.own_process import set_up_own_process

        set_up_own_process()
        Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES, function = pickle.loads(setup)
        answer("ready")
        while True:
            argument = pickle.load(sys.stdin.buffer)
            try:
                result = True, function(argument)
            except Exception as error:
                result = False, error
            answer(result)
    os._exit(0)
