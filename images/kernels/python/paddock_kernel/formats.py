"""Turns values into MIME bundles: IPython's formats, and those that need a notebook's help."""

import contextlib
import functools
import json
import sys
from typing import Any

from IPython.core.formatters import DisplayFormatter
from paddock_site import after_import

from . import tables
from .figures import Figures
from .results import Bundle, Results


def _is_a(value: object, module: str, name: str) -> bool:
    """isinstance() that imports nothing."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


class Formatter(DisplayFormatter):
    results: Results
    figures: Figures

    def connect(self, results: Results, figures: Figures) -> None:
        self.results, self.figures = results, figures
        after_import("pandas", tables.adjust_pandas)
        after_import("PIL.Image", self._adjust_pillow)

    def format(self, obj: Any, include: Any = None, exclude: Any = None) -> tuple[Bundle, Bundle]:
        if type(obj) in (int, bool, str):  # asking a dozen formatters would double a cell's cost
            return {"text/plain": repr(obj)}, {}
        if _is_a(obj, "matplotlib.figure", "Figure"):
            return self.figures.bundle(obj), {}
        if _is_a(obj, "plotly.basedatatypes", "BaseFigure"):
            return self.figures.plotly_bundle(obj), {}
        if _is_a(obj, "PIL.Image", "Image"):
            exclude = [*(exclude or []), "image/jpeg"]
        bundle, metadata = super().format(obj, include, exclude)
        if _is_a(obj, "pandas", "DataFrame"):
            bundle[tables.MIME] = tables.table(obj)
        elif self.results.for_e2b and type(obj) in (dict, list):
            with contextlib.suppress(TypeError, ValueError, RecursionError):
                bundle["application/json"] = json.loads(json.dumps(obj))
        return bundle, metadata

    def _adjust_pillow(self, module: Any) -> None:
        def show(image: object, title: str | None = None) -> None:
            self.results.publish(self.format(image)[0])

        plain_save = module.Image.save

        # E2B also shows an image that a cell saves under a name.
        @functools.wraps(plain_save)
        def save(image: object, fp: object, *arguments: Any, **options: Any) -> None:
            plain_save(image, fp, *arguments, **options)
            by_cell = sys._getframe(1).f_globals.get("__name__") == "__main__"
            if self.results.for_e2b and by_cell and isinstance(fp, str):
                show(image)

        module.Image.show = show
        module.Image.save = save
