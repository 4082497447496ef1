"""Matplotlib figures: each comes back once, whether or not the cell calls show()."""

import contextlib
import io
import sys
import weakref
from typing import Any

from paddock_site import after_import

from .results import Bundle, Results

E2B_CHART = "application/vnd.e2b.chart+json"

# Calls that adjust a chart and happen to return numbers.
LIMIT_SETTERS = {"axis", "xlim", "ylim", "set_xlim", "set_ylim", "set_zlim"}


class Figures:
    def __init__(self, results: Results) -> None:
        self._results = results
        self._shown: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        after_import("matplotlib.pyplot", self._adjust_pyplot)

    def _adjust_pyplot(self, pyplot: Any) -> None:
        from matplotlib.backends import BackendFilter, backend_registry

        switch_backend = pyplot.switch_backend
        file_backends = backend_registry.list_builtin(BackendFilter.NON_INTERACTIVE)

        def switch_to_file_backend(name: object) -> None:
            switch_backend(name if str(name).lower() in file_backends else "agg")

        pyplot.switch_backend = switch_to_file_backend
        pyplot.FigureManagerBase.pyplot_show = classmethod(lambda *_, **__: self.show_all())
        pyplot.Figure.show = lambda figure, warn=True: self._show(figure)

    def bundle(self, figure: Any) -> Bundle:
        """Empty if the figure is blank, or if this cell has shown it as it is now."""
        if len(figure.get_children()) <= 1 or (figure in self._shown and not figure.stale):
            return {}
        png = io.BytesIO()
        figure.canvas.print_figure(
            png, format="png", dpi="figure", bbox_inches="tight", pil_kwargs={"compress_level": 4}
        )
        figure.stale = False
        picture = png.getvalue()
        if self._shown.get(figure) == hash(picture):
            return {}
        self._shown[figure] = hash(picture)
        bundle = {"text/plain": repr(figure), "image/png": picture}
        if self._results.for_e2b:
            # e2b_charts fails on many kinds of chart, whose picture is still wanted.
            with contextlib.suppress(Exception):
                from e2b_charts import chart_figure_to_dict

                if chart := chart_figure_to_dict(figure):
                    bundle[E2B_CHART] = chart
        return bundle

    def _show(self, figure: Any) -> None:
        if bundle := self.bundle(figure):
            self._results.publish(bundle)

    def show_all(self) -> None:
        try:
            for figure in _open_figures():
                self._show(figure)
        finally:
            _close_all()

    def end_cell(self) -> None:
        _close_all()
        self._shown.clear()


def _open_figures() -> list[Any]:
    if helpers := sys.modules.get("matplotlib._pylab_helpers"):
        return [manager.canvas.figure for _, manager in sorted(helpers.Gcf.figs.items())]
    return []


def _close_all() -> None:
    if _open_figures():
        sys.modules["matplotlib._pylab_helpers"].Gcf.destroy_all()


def is_by_product(value: object, called: str | None) -> bool:
    """Whether a cell's last value is only what drawing returned, such as `<Axes: >`."""
    if not _open_figures() or isinstance(value, sys.modules["matplotlib.figure"].Figure):
        return False
    return called in LIMIT_SETTERS or (called is not None and _holds_artist(value, depth=3))


def _holds_artist(value: Any, depth: int) -> bool:
    package = type(value).__module__.partition(".")[0]
    if isinstance(value, sys.modules["matplotlib.artist"].Artist):
        return True
    if package in ("matplotlib", "mpl_toolkits", "seaborn"):
        return not hasattr(value, "_repr_png_")
    if isinstance(value, dict):
        value = list(value.values())
    elif package in ("numpy", "pandas") and str(getattr(value, "dtype", "")) == "object":
        value = list(value.to_numpy()[:8] if package == "pandas" else value.flat[:8])
    if depth and isinstance(value, list | tuple):
        return any(_holds_artist(item, depth - 1) for item in value[:8])
    return False


def warm_up(figures: Figures) -> None:
    """Draws once, since the first chart of a process costs several times as much as the next."""
    import matplotlib.pyplot as plt
    from matplotlib import font_manager

    _, axes = plt.subplots()
    if pandas := sys.modules.get("pandas"):
        pandas.DataFrame({"y": [1.0, 2.5]}, index=["a", "b"]).plot.bar(ax=axes)
    axes.plot([0, 1], label="line")
    axes.set(title="Title", xlabel="x", ylabel="y")
    plt.tight_layout()
    figures.show_all()
    figures.end_cell()
    font_manager._get_font.cache_clear()  # closes the font files
