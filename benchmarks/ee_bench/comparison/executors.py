"""Send blocks of runs to an executor or a Dask cluster, with any log in them going to each worker only once."""

import contextlib
import functools
import pickle
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import cloudpickle

import ee_gym
from ee_bench.comparison.runners.runner import Runner, Seeds
from ee_bench.report.record import Tally

if TYPE_CHECKING:
    from distributed import Client

ExecutorLike: TypeAlias = "Executor | Client"
Submit = Callable[[int, Seeds], Future[Tally]]  # takes a runner's index, and the seeds of a block

_ALONE = threading.Lock()


@contextlib.contextmanager
def submitting(runners: list[Runner], executor: ExecutorLike) -> Iterator[Submit]:
    if _is_dask(executor):
        yield _on_dask(runners, executor)
    elif isinstance(executor, ProcessPoolExecutor):  # its workers are on this machine
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "runners")
            path.write_bytes(cloudpickle.dumps(runners))
            yield _submit_to(executor.submit, path)
    else:
        yield _submit_to(executor.submit, runners)


def _is_dask(executor: ExecutorLike) -> bool:
    """Without importing Dask, which may not be installed."""
    return any(base.__module__.startswith("distributed.") for base in type(executor).__mro__)


def _submit_to(submit: Callable[..., Any], parcel: object) -> Submit:
    return functools.partial(submit, _play_block, ee_gym.__version__, parcel)


def _on_dask(runners: list[Runner], executor: ExecutorLike) -> Submit:
    """An executor from `client.get_executor` keeps its options, such as the workers that it may use."""
    from distributed import Client
    from distributed.cfexecutor import ClientExecutor

    client, options = (executor._client, executor._kwargs) if isinstance(executor, ClientExecutor) else (executor, {})
    assert isinstance(client, Client)
    # A lambda travels as code, so it also runs on a worker whose ee-gym has none of these modules.
    versions = client.run(lambda: __import__("ee_gym").__version__, on_error="ignore")
    for address in client.nthreads(options.get("workers")).keys() & versions.keys():
        _require_version(ee_gym.__version__, versions[address])
    submit: Callable[..., Any] = functools.partial(client.submit, **options | {"pure": False})
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        parcel = submit(pickle.loads, cloudpickle.dumps(runners))  # scattered data would be lost with its workers
    return _submit_to(submit, parcel)


def _require_version(here: str, there: str) -> None:
    if here != there:
        raise ValueError(f"a worker has ee-gym version {there}, and this process has {here}: install the same on both")


@functools.lru_cache(maxsize=1)
def _open_parcel(path: Path) -> list[Runner]:
    return pickle.loads(path.read_bytes())


def _play_block(version: str, parcel: list[Runner] | Path, index: int, seeds: Seeds) -> Tally:
    _require_version(version, ee_gym.__version__)  # this worker may have joined since the start
    runner = (_open_parcel(parcel) if isinstance(parcel, Path) else parcel)[index]
    with contextlib.nullcontext() if runner.threaded else _ALONE:
        return runner.play(seeds, lambda pulls: None)
