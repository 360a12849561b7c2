"""`@kernel` for helpers and `@compiled` for entry points, with a disk cache that follows every edit."""

import contextlib
import functools
import signal
import threading
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any, TypeVar

import numba
from numba.extending import register_jitable

from ee_gym.kernels.fingerprint import fingerprint
from ee_gym.kernels.inlining import INLINED

F = TypeVar("F", bound=Callable[..., Any])


class CompileError(TypeError, ValueError):
    """A rule that numba cannot type. It is also bad input, which the command reports without a traceback."""


def kernel(function: F) -> F:
    """Make a plain function callable from compiled code, on the CPU or a GPU. It stays callable from Python."""
    return register_jitable(**INLINED)(function)


class Compiled:
    """A function compiled on first use. It releases the GIL unless told otherwise.

    numba's own cache misses edits to a callee's file. Here each version of the code, with each set of argument types,
    is cached under a name of its own.
    """

    def __init__(self, function: Any, **options: Any) -> None:
        functools.update_wrapper(self, function)
        self.py_func = function
        self._options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
        self._dispatchers: dict[tuple[Any, ...], Any] = {}
        self._lock = threading.Lock()

    def __call__(self, *args: Any) -> Any:
        kinds = tuple(map(type, args))
        return (self._dispatchers.get(kinds) or self._dispatcher(kinds, tuple(map(numba.typeof, args))))(*args)

    def entry_point(self, *signature: Any) -> Callable[..., Any]:
        """The machine code for these numba types. A call is several times cheaper, and checks no argument."""
        dispatcher = self._dispatcher(signature, signature)
        if known := dispatcher.overloads.get(signature):
            return known.entry_point
        try:
            with _keeping_interrupts():
                return dispatcher.compile(signature)
        except numba.TypingError as error:
            raise CompileError(f"numba cannot compile a rule:\n{_root_cause(str(error))}") from None

    @property
    def _numba_type_(self) -> Any:
        """Lets other compiled code call this function."""
        return numba.typeof(self._dispatcher((), ()))

    def _dispatcher(self, key: tuple[Any, ...], signature: tuple[Any, ...]) -> Any:
        with self._lock:
            if key not in self._dispatchers:
                source = self.py_func
                digest = fingerprint(source, repr(self._options), repr(INLINED), *map(_layout, signature))
                copy = FunctionType(source.__code__, source.__globals__, None, source.__defaults__, source.__closure__)
                copy.__qualname__ = f"{source.__name__}_{digest}"
                dispatcher = numba.njit(**self._options)(copy)
                with contextlib.suppress(RuntimeError):  # no folder is writable, so compile in each process
                    dispatcher.enable_caching()
                self._dispatchers[key] = dispatcher
            return self._dispatchers[key]


def compiled(function: Any = None, **options: Any) -> Any:
    """Decorate an entry point, as `@compiled` or with numba options, as `@compiled(fastmath=True)`."""
    return Compiled(function, **options) if function else functools.partial(Compiled, **options)


@contextlib.contextmanager
def _keeping_interrupts() -> Iterator[None]:
    """A Ctrl-C that lands in one of LLVM's callbacks is swallowed there, so raise it again afterwards."""
    usual = signal.getsignal(signal.SIGINT)
    if usual is not signal.default_int_handler or threading.current_thread() is not threading.main_thread():
        yield
        return
    pressed = threading.Event()

    def interrupt(*_: Any) -> None:
        pressed.set()
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if pressed.is_set():
            raise KeyboardInterrupt


def _layout(kind: Any) -> tuple[Any, ...]:
    """A numba type with the field names of any named tuples in it, which its own name leaves out."""
    members = kind.types if isinstance(kind, numba.types.BaseTuple) else ()
    return (str(kind), tuple(getattr(kind, "fields", ())), *map(_layout, members))


def _root_cause(report: str) -> str:
    """numba wraps the cause in a report from each enclosing call, hundreds of lines in all. This is the innermost."""
    causes = report.split("Failed in nopython mode pipeline (step: nopython frontend)")
    cause = next((text for text in causes if 'File "' in text), report)
    return "\n".join(line.strip() for line in cause.split("During: Pass")[0].splitlines() if line.strip())
