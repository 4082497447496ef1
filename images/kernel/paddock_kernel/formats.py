"""Turns values into MIME bundles: IPython's formats, and those that need a notebook's help."""

import contextlib
import importlib.util
import json
import sys
from typing import Any, NoReturn

from IPython.core.formatters import DisplayFormatter

from paddock_site import after_import

from . import tables
from .figures import Figures
from .results import Bundle, Results

PLOTLY = "application/vnd.plotly.v1+json"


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
        after_import("plotly.io._renderers", self._adjust_plotly)
        after_import("plotly.io._kaleido", _explain_plotly_export)

    def format(self, obj: Any, include: Any = None, exclude: Any = None) -> tuple[Bundle, Bundle]:
        if type(obj) in (int, bool, str):  # asking a dozen formatters would double a cell's cost
            return {"text/plain": repr(obj)}, {}
        if _is_a(obj, "matplotlib.figure", "Figure"):
            return self.figures.bundle(obj), {}
        if _is_a(obj, "plotly.basedatatypes", "BaseFigure"):
            return _plotly_bundle(obj), {}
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

        module.Image.show = show

    def _adjust_plotly(self, module: Any) -> None:
        def show(fig: object, *renderer: object, **options: object) -> None:
            self.results.publish(_plotly_bundle(fig))

        module.show = show


def _plotly_bundle(figure: object) -> Bundle:
    import plotly.io

    spec = json.loads(plotly.io.to_json(figure))
    traces = ", ".join(sorted({trace.get("type", "scatter") for trace in spec["data"]}))
    return {"text/plain": f"<Plotly figure: {traces or 'empty'}>", PLOTLY: spec}


def _explain_plotly_export(module: Any) -> None:
    def refuse(*arguments: object, **options: object) -> NoReturn:
        raise RuntimeError(
            "Plotly needs a browser to make an image, and the sandbox has none. Use fig.show(), "
            "or fig.write_html('chart.html'), which works offline; or draw with matplotlib."
        )

    if importlib.util.find_spec("kaleido") is None:
        module.to_image = module.write_image = module.write_images = refuse
