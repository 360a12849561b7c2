"""`@kernel` for helpers and `@compiled` for entry points."""

import contextlib
import functools
import gc
import signal
import threading
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any, TypeVar, cast, overload

import numba
from numba.core.dispatcher import Dispatcher
from numba.extending import register_jitable

from ee_gym.compiler.cache import Arguments, awaits_entry, cached_dispatcher
from ee_gym.compiler.errors import CompileError, cause_of
from ee_gym.compiler.pipeline import INLINED

F = TypeVar("F", bound=Callable[..., object])


def kernel(function: F) -> F:
    """Make a plain function callable from compiled code, on the CPU or a GPU. It stays callable from Python."""
    return register_jitable(**INLINED)(function)


class Compiled:
    """A function that is compiled on first use, and cached on disk. It releases the GIL unless told otherwise."""

    def __init__(self, function: Callable[..., object], **options: object) -> None:
        functools.update_wrapper(self, function)
        self.py_func = cast(FunctionType, function)
        self._options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
        self._dispatchers: dict[tuple[object, ...], Dispatcher] = {}
        self._lock = threading.Lock()

    def __call__(self, *args: object) -> Any:
        kinds = tuple(map(type, args))
        return (self._dispatchers.get(kinds) or self._dispatcher(kinds, tuple(map(numba.typeof, args))))(*args)

    def entry_point(self, *signature: numba.types.Type) -> Callable[..., Any]:
        """The machine code for these numba types. A call is several times cheaper, and checks no argument."""
        dispatcher = self._dispatcher(signature, signature)
        if known := dispatcher.overloads.get(signature):
            return known.entry_point
        try:
            with _keeping_interrupts(), _without_collection():
                return dispatcher.compile(signature)
        except numba.TypingError as error:  # in one of our rules, on an attribute that a user's class replaced
            raise CompileError(cause_of(str(error))) from None

    def awaits_cache(self, *signature: numba.types.Type) -> bool:
        """Whether `entry_point` would compile, and keep the result on disk."""
        dispatcher = self._dispatcher(signature, signature)
        return signature not in dispatcher.overloads and awaits_entry(dispatcher)

    def optimised_code(self, *signature: numba.types.Type) -> str:
        """The LLVM instructions for these types, compiled afresh, as the cache keeps only machine code."""
        dispatcher = numba.njit(**self._options)(self.py_func)
        dispatcher.compile(signature)
        return dispatcher.inspect_llvm(signature)

    @property
    def _numba_type_(self) -> numba.types.Type:
        """Lets other compiled code call this function."""
        return numba.typeof(self._dispatcher((), ()))

    def _dispatcher(self, key: tuple[object, ...], signature: Arguments) -> Dispatcher:
        with self._lock:
            if key not in self._dispatchers:
                self._dispatchers[key] = cached_dispatcher(self.py_func, self._options, signature)
            return self._dispatchers[key]


@overload
def compiled(function: Callable[..., object], /) -> Compiled: ...
@overload
def compiled(**options: object) -> Callable[[Callable[..., object]], Compiled]: ...
def compiled(function: Callable[..., object] | None = None, /, **options: object) -> object:
    """Decorate an entry point, as `@compiled` or with numba options, as `@compiled(fastmath=True)`."""
    return Compiled(function, **options) if function else lambda function: Compiled(function, **options)


def over_struct(function: Callable[..., object]) -> Compiled:
    """Decorate an entry point for `Pinned.bind`. It cannot allocate, so it counts no references."""
    return Compiled(function, _nrt=False)


def over_struct_with_gil(function: Callable[..., object]) -> Compiled:
    """The same, for a call that takes less time than releasing the GIL would."""
    return Compiled(function, _nrt=False, nogil=False)


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """numba makes millions of objects that stay alive, and looking for garbage among them is a sixth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def _keeping_interrupts() -> Iterator[None]:
    """A Ctrl-C that lands in one of LLVM's callbacks is swallowed there, so raise it again afterwards."""
    usual = signal.getsignal(signal.SIGINT)
    if usual is not signal.default_int_handler or threading.current_thread() is not threading.main_thread():
        yield
        return
    pressed = threading.Event()

    def interrupt(*_: object) -> None:
        pressed.set()
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if pressed.is_set():
            raise KeyboardInterrupt
