"""Lets a cell use asyncio and multiprocessing in a script's way or in a notebook's."""

import functools
import gc
import os
import pickle
import sys
import threading
from collections.abc import Coroutine
from queue import SimpleQueue
from types import FunctionType
from typing import TYPE_CHECKING, Any

from paddock_site import after_import

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_loop: "AbstractEventLoop | None" = None
_abandoned: list[object] = []  # their finalizers would complain


def install() -> None:
    after_import("asyncio", _adjust_asyncio)
    after_import("multiprocessing.popen_spawn_posix", _send_cell_code_by_value)
    after_import("multiprocessing.popen_forkserver", _send_cell_code_by_value)


def _event_loop() -> "AbstractEventLoop":
    """The loop of top-level `await`, which lasts from cell to cell."""
    import asyncio

    global _loop
    if _loop is None or _loop.is_closed():
        _loop = asyncio.new_event_loop()
    return _loop


def run_awaiting(coroutine: Coroutine[Any, Any, Any]) -> Any:
    loop = _event_loop()
    task = loop.create_task(coroutine)
    try:
        return loop.run_until_complete(task)
    finally:
        if not task.done():  # interrupted: the cell must not carry on later
            task.cancel()
            loop.call_soon(loop.stop)
            loop.run_forever()


def run_tasks_until_readable(descriptor: int) -> None:
    """Keeps the tasks that cells left behind running between cells, as a notebook does."""
    if _loop is None or _loop.is_closed():
        return
    _loop.add_reader(descriptor, _loop.stop)
    try:
        _loop.run_forever()
    except (KeyboardInterrupt, SystemExit):
        pass  # a task's own exit() is not the kernel's
    finally:
        _loop.remove_reader(descriptor)


def has_background_work() -> bool:
    """Whether a thread or the event loop could change variables between cells."""
    return _loop_has_work(_loop) or not all(map(_is_idle, threading.enumerate()))


def _loop_has_work(loop: Any) -> bool:
    """A timer or a server needs no task."""
    if loop is None or loop.is_closed():
        return False
    return (
        bool(sys.modules["asyncio"].all_tasks(loop))
        or not all(timer.cancelled() for timer in getattr(loop, "_scheduled", ()))
        or (hasattr(loop, "_selector") and len(loop._selector.get_map()) > 1)  # one is its own
    )


def _is_idle(thread: threading.Thread) -> bool:
    if thread is threading.current_thread() or type(thread).__module__ == "tqdm._monitor":
        return True
    frame = sys._current_frames().get(thread.ident or 0)
    pools = sys.modules.get("concurrent.futures.thread")
    if not (frame and pools and frame.f_code is pools._worker.__code__):
        return frame is None
    return "work_item" not in frame.f_locals and bool(frame.f_locals["work_queue"].empty())


def forget_work() -> None:
    """In a fork, whose event loop and pools of workers could only hang."""
    global _loop
    _abandoned.append(_loop)
    _loop = None
    if loky := sys.modules.get("joblib.externals.loky.reusable_executor"):
        _abandoned.append(loky._executor)
        vars(loky)["_executor"] = None
    if pools := sys.modules.get("concurrent.futures.thread"):
        for pool in gc.get_objects():
            if issubclass(type(pool), pools.ThreadPoolExecutor):  # so that it starts new threads
                idle = threading.Semaphore(0)
                vars(pool).update(_threads=set(), _idle_semaphore=idle, _work_queue=SimpleQueue())


def _adjust_asyncio(asyncio: Any) -> None:
    run, create_task = asyncio.run, asyncio.create_task

    @functools.wraps(run)
    def run_even_inside_a_loop(main: Any, **options: Any) -> Any:
        outer = asyncio._get_running_loop()
        asyncio._set_running_loop(None)
        try:
            return run(main, **options)
        finally:
            asyncio._set_running_loop(outer)

    @functools.wraps(create_task)
    def create_task_even_outside_a_loop(coro: Any, **options: Any) -> Any:
        if asyncio._get_running_loop() is None and _in_main_thread():
            return _event_loop().create_task(coro, **options)
        return create_task(coro, **options)

    policy = asyncio.DefaultEventLoopPolicy
    get_event_loop = policy.get_event_loop

    def get_cell_loop_by_default(self: Any) -> Any:
        if self._local._loop is None and _in_main_thread():
            return _event_loop()
        return get_event_loop(self)

    asyncio.run = run_even_inside_a_loop
    asyncio.create_task = create_task_even_outside_a_loop
    policy.get_event_loop = get_cell_loop_by_default


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _send_cell_code_by_value(popen: Any) -> None:
    """A spawned child cannot import what a cell defined, so it gets the code itself."""
    import cloudpickle

    def reduce(pickler: object, value: object) -> Any:
        if isinstance(value, FunctionType | type) and value.__module__ == "__main__":
            return pickle.loads, (cloudpickle.dumps(value),)
        return NotImplemented

    prepare = popen.spawn.get_preparation_data

    def prepare_without_script(name: str) -> dict[str, Any]:
        data: dict[str, Any] = prepare(name)
        if not os.path.exists(data.get("init_main_from_path", "")):
            data.pop("init_main_from_path", None)
        return data

    popen.reduction.ForkingPickler.reducer_override = reduce
    popen.spawn.get_preparation_data = prepare_without_script
