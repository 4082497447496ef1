"""Matplotlib and Plotly figures: each comes back once, whether or not the cell calls show()."""

import functools
import importlib.util
import io
import json
import sys
import weakref
from typing import Any, NoReturn

from paddock_site import after_import

from . import chart_data, figure_facts, font_memory
from .results import Bundle, Results

PLOTLY = "application/vnd.plotly.v1+json"
E2B_CHART = "application/vnd.e2b.chart+json"

# Calls that adjust a chart and happen to return numbers.
LIMIT_SETTERS = {"axis", "xlim", "ylim", "set_xlim", "set_ylim", "set_zlim"}


class Figures:
    def __init__(self, results: Results) -> None:
        self._results = results
        self._shown: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._shown_plotly: set[int] = set()
        after_import("matplotlib.pyplot", self._adjust_pyplot)
        after_import("matplotlib.pyplot", chart_data.remember_boxes)
        after_import("plotly.io._renderers", self._adjust_plotly)
        after_import("plotly.io._kaleido", _explain_plotly_export)

    def _adjust_plotly(self, renderers: Any) -> None:
        def show(fig: object, *renderer: object, **options: object) -> None:
            self._results.publish(self.plotly_bundle(fig))

        renderers.show = show

    def plotly_bundle(self, figure: object) -> Bundle:
        """Empty if this cell has shown the same figure."""
        import plotly.io

        text = plotly.io.to_json(figure)
        if hash(text) in self._shown_plotly:
            return {}
        self._shown_plotly.add(hash(text))
        spec = json.loads(text)
        bundle: Bundle = {"text/plain": figure_facts.plotly_summary(spec), PLOTLY: spec}
        if not self._results.for_e2b:
            bundle[figure_facts.MIME] = figure_facts.plotly_identity(spec)
        return bundle

    def _adjust_pyplot(self, pyplot: Any) -> None:
        from matplotlib.backends import BackendFilter, backend_registry

        switch_backend = pyplot.switch_backend
        file_backends = backend_registry.list_builtin(BackendFilter.NON_INTERACTIVE)

        def switch_to_file_backend(name: object) -> None:
            switch_backend(name if str(name).lower() in file_backends else "agg")

        @functools.wraps(pyplot.show)
        def show(*arguments: object, **options: object) -> None:
            self.show_all()

        pyplot.switch_backend = switch_to_file_backend
        pyplot.show = show
        pyplot.Figure.show = lambda figure, warn=True: self._show(figure)

    def bundle(self, figure: Any) -> Bundle:
        """Empty if the figure is blank, or if this cell has shown it as it is now."""
        if len(figure.get_children()) <= 1 or (figure in self._shown and not figure.stale):
            return {}
        png = io.BytesIO()
        box = _tight_box(figure)
        figure.canvas.print_figure(
            png, format="png", dpi="figure", bbox_inches=box, pil_kwargs={"compress_level": 4}
        )
        figure.stale = False
        picture = png.getvalue()
        if self._shown.get(figure) == hash(picture):
            return {}
        self._shown[figure] = hash(picture)
        bundle: Bundle = {"text/plain": repr(figure), "image/png": picture}
        if not self._results.for_e2b:
            bundle[figure_facts.MIME] = figure_facts.matplotlib_identity(figure)
        elif chart := chart_data.of_figure(figure):
            bundle[E2B_CHART] = chart
        return bundle

    def _show(self, figure: Any) -> None:
        self._results.publish(self.bundle(figure))

    def show_all(self) -> None:
        try:
            for figure in _open_figures():
                self._show(figure)
        finally:
            _close_all()

    def end_cell(self) -> None:
        _close_all()
        self._shown.clear()
        self._shown_plotly.clear()


def _tight_box(figure: Any) -> object:
    """Asked for "tight", matplotlib draws twice. Plain axes know their extent beforehand."""
    from matplotlib import axes, rcParams
    from matplotlib.backends.backend_agg import RendererAgg

    padding = rcParams["savefig.pad_inches"]
    plain = all(
        type(each) is axes.Axes and not (each.tables or each.artists or each.child_axes)
        for each in figure.axes
    )
    if not plain or figure.get_layout_engine() or figure.artists or figure.subfigs:
        return "tight"
    ruler = RendererAgg(1, 1, figure.dpi)  # it only measures text
    return "tight" if isinstance(padding, str) else figure.get_tightbbox(ruler).padded(padding)


def _explain_plotly_export(module: Any) -> None:
    def refuse(*arguments: object, **options: object) -> NoReturn:
        raise RuntimeError(
            "Plotly needs a browser to make an image, and the sandbox has none. Use fig.show(), "
            "or fig.write_html('chart.html'), which works offline; or draw with matplotlib."
        )

    if importlib.util.find_spec("kaleido") is None:
        module.to_image = module.write_image = module.write_images = refuse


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

    font_memory.install(font_manager)
    _, axes = plt.subplots()
    if pandas := sys.modules.get("pandas"):
        pandas.DataFrame({"y": [1.0, 2.5]}, index=["a", "b"]).plot.bar(ax=axes)
    axes.plot([0, 1], label="line")
    axes.set(title="Title", xlabel="x", ylabel="y")
    plt.tight_layout()
    figures.show_all()
    plt.subplots()[1].bar(["a"], [1])  # with no layout engine, which takes another path
    figures.show_all()
    figures.end_cell()
    font_manager._get_font.cache_clear()  # closes any font file that is not in memory
