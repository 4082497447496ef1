"""IPython's shell, for its syntax, magics and display(), with a leaner way to run a cell."""

import __future__

import ast
import inspect
import linecache
import re
import subprocess
import sys
from collections.abc import Coroutine
from types import CodeType
from typing import Any

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell
from IPython.core.profiledir import ProfileDir
from traitlets.config import Config

from . import concurrency, figures
from .formats import Formatter
from .results import Results

BYTE_ORDER_MARK = "\ufeff"  # Python allows one at the start of a file, but not of a string
KEPT_OUTPUTS = 10
FUTURE_ANNOTATIONS = __future__.annotations.compiler_flag
PYTHONS_OWN = {"__builtins__", "__warningregistry__", "__doc__"}
FIRST_WORD = re.compile(r"\s*(\w+)")


class Publisher(DisplayPublisher):
    def publish(self, data: Any, *args: Any, **options: Any) -> None:
        Shell.instance().results.publish(data)

    def clear_output(self, wait: bool = False) -> None:
        """What has been sent cannot be taken back."""


class LastValueHook(DisplayHook):
    def __call__(self, result: object = None) -> None:
        if result is None:
            return
        shell = Shell.instance()
        bundle, _ = shell.display_formatter.format(result)
        shell.remember(result)
        shell.results.publish(bundle, main=True)


class Shell(InteractiveShell):
    execution_count: int
    results: Results
    display_formatter: Formatter
    survived_error: BaseException | None = None

    @classmethod
    def create(cls, results: Results) -> "Shell":
        config = Config()
        config.HistoryManager.enabled = False
        shell: Shell = cls.instance(
            config=config,
            ipython_dir="/tmp",
            profile_dir=ProfileDir(),
            colors="nocolor",
            display_pub_class=Publisher,
            displayhook_class=LastValueHook,
        )
        shell.results = results
        shell.db = {}
        shell.push(dict.fromkeys(["_", "__", "___"], ""), interactive=False)
        shell.user_ns.pop("open", None)  # IPython's own refuses descriptor 0
        shell.builtin_trap.activate()
        shell.register_magic_function(shell.pip, "line", "pip")
        sys.displayhook = shell.displayhook
        return shell

    def init_display_formatter(self) -> None:
        self.display_formatter = Formatter(parent=self)
        self.configurables.append(self.display_formatter)

    def init_virtualenv(self) -> None:
        """The kernel runs in the image's venv already."""

    def enable_gui(self, gui: object = None) -> None:
        """There is no screen."""

    def enable_matplotlib(self, gui: object = None) -> tuple[None, str]:
        return None, "inline"

    def ask_exit(self) -> None:
        raise SystemExit

    def pip(self, line: str) -> None:
        """Runs pip. What it installs can be imported at once."""
        self.system(f"{sys.executable} -m pip {line}")

    def system(self, cmd: str) -> None:
        """`!command`, on the cell's own descriptors unless its output is being captured."""
        captured = sys.stdout is not sys.__stdout__
        command = ["bash", "-c", self.var_expand(cmd, depth=1)]
        done = subprocess.run(command, capture_output=captured, text=True, errors="replace")
        if captured:
            sys.stdout.write(done.stdout)
            sys.stderr.write(done.stderr)
        self.user_ns["_exit_code"] = done.returncode

    def showtraceback(self, exc_tuple: Any = None, *args: Any, **options: Any) -> None:
        """IPython survives some errors, as in a __repr__ or under %run. They still fail a cell."""
        error = (exc_tuple or sys.exc_info())[1]
        if isinstance(error, KeyboardInterrupt):
            raise error
        self.survived_error = self.survived_error or error

    def variables(self) -> dict[str, object]:
        """Those that the code made, without IPython's own."""
        hidden = self.user_ns_hidden
        return {
            name: value
            for name, value in self.user_ns.items()
            if isinstance(name, str)
            and name not in PYTHONS_OWN
            and not (name in hidden and hidden[name] is value)
        }

    def remember(self, value: object) -> None:
        """Sets `_` and `Out`. Only a few values are kept, since each may be a large table."""
        names, outputs, number = self.user_ns, self.user_ns.get("Out"), self.execution_count
        recent = {"_": value, f"_{number}": value}
        recent |= {"__": self.user_ns_hidden.get("_"), "___": self.user_ns_hidden.get("__")}
        for name, item in recent.items():
            if names.get(name) is self.user_ns_hidden.get(name):  # else it is the user's variable
                names[name] = item
            self.user_ns_hidden[name] = item
        if isinstance(outputs, dict) and outputs is self.user_ns_hidden.get("Out"):
            outputs[number] = value
            for old in list(outputs)[:-KEPT_OUTPUTS]:
                del outputs[old]
                names.pop(f"_{old}", None)
                self.user_ns_hidden.pop(f"_{old}", None)

    def run_cell(self, raw_cell: str, *args: Any, **options: Any) -> ExecutionResult:
        """Raises what the code raises. Cell magics such as %%capture come through here too."""
        info = ExecutionInfo(raw_cell, False, False, True, None)
        result = ExecutionResult(info)
        self.events.trigger("pre_execute")
        self.events.trigger("pre_run_cell", info)
        try:
            self._execute(raw_cell)
            if self.survived_error:
                raise self.survived_error
        except BaseException as error:
            result.error_in_exec = error
            raise
        finally:
            self.events.trigger("post_execute")
            self.events.trigger("post_run_cell", result)
            self.survived_error = None
        return result

    def rehearse(self, code: str) -> None:
        """Takes the steps of a cell that ends in a value, apart from the variables and unseen."""
        names: dict[str, object] = {}
        ExecutionResult(ExecutionInfo(code, False, False, True, None))
        self.execution_count = self.execution_count  # a trait, whose setter is long
        for event in ("pre_execute", "post_execute"):
            for callback in self.events.callbacks[event]:
                if callback.__module__.startswith("IPython."):  # the code's own would notice
                    callback()
        *statements, last = self._parse(code, "<rehearsal>")[1].body
        assert isinstance(last, ast.Expr)
        parts = [self._compile(part, "<rehearsal>") for part in (statements, last.value)]
        self.display_formatter.format([eval(part, names) for part in parts][-1])

    def _execute(self, code: str) -> None:
        name = f"<cell {self.execution_count}>"
        source, tree = self._parse(code.removeprefix(BYTE_ORDER_MARK), name)
        if self.ast_transformers:
            tree = self.transform_ast(tree)
        last = tree.body[-1] if tree.body else None
        shown = last.value if isinstance(last, ast.Expr) and not _silenced(source, last) else None
        parts = [self._compile(tree.body[:-1] if shown else tree.body, name)]
        if shown:
            parts.append(self._compile(shown, name))
        if any(part.co_flags & inspect.CO_COROUTINE for part in parts):
            value = concurrency.run_awaiting(self._evaluate_awaiting(parts))
        else:
            value = [eval(part, self.user_ns) for part in parts][-1]
        if shown and not figures.is_by_product(value, _called_name(shown)):
            sys.displayhook(value)

    async def _evaluate_awaiting(self, parts: list[CodeType]) -> object:
        value = None
        for part in parts:
            value = eval(part, self.user_ns)
            if part.co_flags & inspect.CO_COROUTINE and isinstance(value, Coroutine):
                value = await value
        return value

    def _parse(self, code: str, name: str) -> tuple[str, ast.Module]:
        """Plain Python skips IPython's translation, which costs more than most cells."""
        if not self._may_be_bare_magic(code):
            try:
                return code, self._parse_python(code, name)
            except SyntaxError:
                pass
        source = self.transform_cell(code)
        return source, self._parse_python(source, name)

    def _parse_python(self, source: str, name: str) -> ast.Module:
        lines = [f"{line}\n" for line in source.split("\n")]
        linecache.cache[name] = (len(source), None, lines, name)
        return ast.parse(source, name)

    def _may_be_bare_magic(self, code: str) -> bool:
        word = FIRST_WORD.match(code)
        return bool(word and word[1] in self.magics_manager.magics["line"])

    def _compile(self, code: list[ast.stmt] | ast.expr, name: str) -> CodeType:
        flags = self.compile.flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        tree = ast.Module(code, []) if isinstance(code, list) else ast.Expression(code)
        mode = "exec" if isinstance(code, list) else "eval"
        compiled: CodeType = compile(tree, name, mode, flags, dont_inherit=True)
        self.compile.flags |= compiled.co_flags & FUTURE_ANNOTATIONS  # lasts, as in a script
        return compiled


def _silenced(source: str, last: ast.stmt) -> bool:
    """Whether a semicolon follows the last statement."""
    if ";" not in source:
        return False
    line = source.encode(errors="replace").splitlines()[(last.end_lineno or 1) - 1]
    return line[last.end_col_offset :].lstrip().startswith(b";")


def _called_name(expression: ast.expr) -> str | None:
    if not isinstance(expression, ast.Call):
        return None
    return expression.func.attr if isinstance(expression.func, ast.Attribute) else ""
