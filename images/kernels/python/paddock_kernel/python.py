"""Python cells, run in this process."""

import ast
import builtins
import gc
import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from . import (
    concurrency,
    errors,
    figures,
    forks,
    imports,
    installed,
    interrupts,
    loading,
    open_files,
    origins,
    randomness,
    saving,
    short_paths,
    streams,
)
from .cell import Cell, CellError
from .channel import Channel
from .results import Results
from .shell import Shell

WARM_UP = "import io\nprint([1.5, {'a': 1}], file=io.StringIO())"
SMALL_CELL = "import io\nx = [1, 2.5]\nx += [len(x)]\nprint(x, 'a', file=io.StringIO())\nx[0] + 1"
WARM_UP_PANDAS = (
    "import pandas\n"
    "table = pandas.read_csv(io.StringIO('a,b\\nx,1.5\\ny,2'))\n"
    "print(table['b'].mean(), pandas.DataFrame({'c': [1, 2]})['c'].sum(), file=io.StringIO())"
)


class Python:
    def __init__(self, preload: list[str]) -> None:
        gc.disable()  # start-up makes almost no garbage, and would be searched again and again
        # Arrow's allocator would start a thread, which neither a snapshot nor a fork can keep.
        os.environ.setdefault("JE_ARROW_MALLOC_CONF", "background_thread:false")
        # Its own allocators also expect zeroes in a page that they gave back, which is not so in
        # a snapshot's memory.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        self.problem: str | None = None
        self._channel: Channel | None = None
        self._results = Results()
        self._figures = figures.Figures(self._results)
        self._shell = Shell.create(self._results)
        self._shell.display_formatter.connect(self._results, self._figures)
        streams.install()
        concurrency.install()
        origins.install()
        randomness.install()
        vars(builtins).update(exit=sys.exit, quit=sys.exit)  # site's would close stdin
        try:
            for name in preload:
                importlib.import_module(name)
            self._warm_up()
        except Exception as error:
            self.problem = f"{type(error).__name__}: {error}"[:500]
        gc.collect()
        gc.freeze()
        gc.enable()

    def rehearse(self) -> None:
        names: dict[str, object] = {}
        for code in [WARM_UP, WARM_UP_PANDAS] if "pandas" in sys.modules else [WARM_UP]:
            exec(compile(ast.parse(code), "<rehearsal>", "exec"), names)

    def _warm_up(self) -> None:
        self.rehearse()
        self._shell.display_formatter.format([1.5, {"a": 1}])
        if pandas := sys.modules.get("pandas"):
            table = pandas.DataFrame({"a": ["x", "y"], "b": [1.5, 2]})
            self._shell.display_formatter.format(table.groupby("a").mean().describe())
        if "matplotlib.pyplot" in sys.modules:
            figures.warm_up(self._figures)

    def attach(self, channel: Channel) -> None:
        self._channel = self._results.channel = channel
        streams.attach()
        short_paths.attach()
        imports.search_workspace()
        randomness.reseed()
        # As in a script.
        sys.argv = ["cell.py"]
        names = {"__file__": os.path.abspath("cell.py"), "exit": sys.exit, "quit": sys.exit}
        self._shell.push(names, interactive=False)

    def dropped_results(self) -> bool:
        return self._results.dropped_any

    def helper_peak_kb(self) -> int:
        return 0

    def idle(self) -> None:
        if self._channel:
            concurrency.run_tasks_until_readable(self._channel.descriptor)

    def has_background_work(self) -> bool:
        return concurrency.has_background_work()

    @contextmanager
    def kept_in_forks(self) -> Iterator[None]:
        if self.has_background_work():
            open_files.flush()  # or both processes would
        with randomness.kept_in_forks():
            yield

    def touch_pages(self) -> None:
        with suppress(Exception):  # a cell can have changed anything
            streams.repair()
            origins.earlier_cell()
            self._shell.rehearse(SMALL_CELL)
            figures.is_by_product(1, None)
            self._figures.end_cell()
            self._results.end()
            streams.flush()
            open_files.flush()

    def take_over(self) -> None:
        concurrency.forget_work()

    def save(self, address: str) -> None:
        has_background_work = concurrency.has_background_work()
        try:
            with randomness.kept_in_forks():
                pid = forks.detach("paddock-pickler", shared=set())
        except OSError as error:
            saving.refuse(address, f"the kernel could not fork ({error.strerror or error})")
            return
        if not pid:
            saving.save_and_exit(address, self._shell, has_background_work)

    def load(self, address: str) -> None:
        loading.load(address, self._shell)

    def run(self, cell: Cell, number: int) -> CellError | None:
        streams.repair()
        imports.restrict(cell["allowed_imports"])
        self._results.begin(cell, number)
        self._shell.execution_count = number
        if history := self._shell.history_manager:
            history.input_hist_parsed.append(cell["code"])
            history.input_hist_raw.append(cell["code"])
        origins.begin_cell(number)
        error = self._run_and_draw(cell["code"])
        self._figures.end_cell()
        self._results.end()
        streams.flush()
        installed.end_cell()
        open_files.flush()
        origins.end_cell()
        return error

    def _run_and_draw(self, code: str) -> CellError | None:
        error = None
        try:
            with interrupts.allowed():
                self._shell.run_cell(code)
        except BaseException as raised:
            self._end_forked_child(raised)
            if isinstance(raised, KeyboardInterrupt):
                return errors.describe(raised)  # the time is up, so nothing is drawn
            if not (isinstance(raised, SystemExit) and raised.code in (None, 0)):
                error = errors.describe(raised)
        self._end_forked_child(None)
        try:
            with interrupts.allowed():
                self._figures.show_all()
        except BaseException as raised:
            error = error or errors.describe(raised)
        return error

    def _end_forked_child(self, error: BaseException | None) -> None:
        """A child of os.fork() ends with the cell, as it would with a script."""
        if not (self._channel and self._channel.forked):
            return
        status = 0
        if isinstance(error, SystemExit) and isinstance(error.code, int | None):
            status = error.code or 0
        elif error:
            streams.warn(errors.format_traceback(error))
            status = 1
        streams.flush()
        os._exit(status)


def prepare() -> Python:
    """Imports and warms up. It leaves no thread, no open file and nothing of one sandbox, so that a
    snapshot can be taken before the server starts."""
    interrupts.reset()
    if installed.replace_the_images():
        return Python([])  # a preload may now fail, and that is for a cell to see
    return Python([name for name in os.environ.get("PADDOCK_PRELOAD", "").split(",") if name])
