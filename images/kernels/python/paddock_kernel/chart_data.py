"""A figure's data, in the form of E2B's `result.chart`. It is what was drawn, or it is absent.

e2b_charts supplies the titles, units and ticks. It guesses at the elements, though: at a bar's
direction from its size, and at a label from its place in a list. So those are read here.
"""

import functools
import math
import re
from collections.abc import Callable
from typing import Any

Chart = dict[str, Any]


class Unclear(Exception):
    """The format cannot say what the axes show."""


def of_figure(figure: Any) -> Chart | None:
    """Call it after the figure is drawn, when its ticks have their labels."""
    if not any(axes.has_data() for axes in figure.axes):
        return None
    charts = [_of_axes(axes) for axes in figure.axes]
    if len(charts) == 1:
        return charts[0]
    return {"type": "superchart", "title": figure.get_suptitle(), "elements": charts}


def _of_axes(axes: Any) -> Chart:
    from matplotlib.collections import PathCollection
    from matplotlib.patches import Rectangle, Shadow, Wedge

    def only(artists: Any, kind: Any) -> bool:
        return all(isinstance(artist, kind) for artist in artists)

    try:
        if axes.name != "rectilinear" or axes.images or axes.tables:
            raise Unclear
        if axes.collections and not axes.patches and only(axes.collections, PathCollection):
            return _scatter(axes)
        if axes.collections:
            raise Unclear
        if any(hasattr(line, "_box") for line in axes.lines):
            return _boxes(axes)
        if not axes.patches:
            return _lines(axes)
        if only(axes.patches, Wedge | Shadow):
            return _pie(axes)
        if only(axes.patches, Rectangle):
            return _bars(axes)
        raise Unclear
    except Exception:  # any artist can be the user's own, and the picture is still wanted
        return {"type": "unknown", "title": axes.get_title() or None, "elements": []}


def _frame(axes: Any, kind: str, is_horizontal: bool = False) -> Chart:
    """E2B calls the axis of the categories x, whichever way it runs."""
    from e2b_charts.charts.base import Chart2D

    chart = Chart2D(ax=axes, type=kind)
    if is_horizontal:
        chart._change_orientation()
    return dict(chart.model_dump())


def _point_frame(axes: Any, kind: str) -> Chart:
    from e2b_charts.charts.planar import PointChart

    return dict(PointChart(ax=axes, type=kind).model_dump())


def _name(artist: Any, unnamed: str) -> str:
    label = str(artist.get_label())
    numbered = re.fullmatch(r"_(?:child|container)(\d+)", label)
    return f"{unnamed} {numbered[1]}" if numbered else label


def _is_guide(line: Any) -> bool:
    """A line such as axhline's, which is placed by the frame and not by the data."""
    return line.get_transform() is not line.axes.transData or hasattr(line, "get_slope")


def _series(axes: Any) -> list[Any]:
    return [
        line
        for line in axes.lines
        if line.get_visible() and len(line.get_xydata()) and not _is_guide(line)
    ]


def _points(pairs: Any) -> list[Any]:
    from e2b_charts.charts.planar import PointData

    return list(PointData(label="", points=list(pairs)).model_dump()["points"])


def _dates_of(axis: Any) -> Callable[[float], str] | None:
    """What turns a place on the axis into the time that it stands for, if it is an axis of time."""
    from matplotlib.dates import num2date

    if axis is axis.axes.xaxis and (frequency := getattr(axis.axes, "freq", None)):
        import pandas  # which counts periods along this axis

        return lambda place: str(
            pandas.Period(ordinal=round(place), freq=frequency).start_time.isoformat()
        )
    if type(axis.get_converter()).__name__.endswith(("DateConverter", "DatetimeConverter")):
        return lambda place: str(num2date(place, tz=axis.get_units()).isoformat())
    return None


def _placed_points(axes: Any, places: Any) -> list[Any]:
    x_of, y_of = (_dates_of(axis) or float for axis in (axes.xaxis, axes.yaxis))
    return _points((x_of(x), y_of(y)) for x, y in places)


def _periods(axes: Any, lines: list[Any]) -> Chart:
    """pandas draws a regular time series against the numbers of its periods."""
    elements = [
        {"label": _name(line, "Line"), "points": _placed_points(axes, line.get_xydata())}
        for line in lines
    ]
    ticks = [x for x, _ in _placed_points(axes, ((tick, 0) for tick in axes.get_xticks()))]
    timed = {"x_scale": "datetime", "x_ticks": ticks, "elements": elements}
    return _point_frame(axes, "line") | timed


def _lines(axes: Any) -> Chart:
    lines = _series(axes)
    if not lines:
        raise Unclear
    if getattr(axes, "freq", None):
        return _periods(axes, lines)
    elements = [
        {"label": _name(line, "Line"), "points": _points(zip(*line.get_data(), strict=True))}
        for line in lines
    ]
    return _point_frame(axes, "line") | {"elements": elements}


def _scatter(axes: Any) -> Chart:
    if _series(axes):
        raise Unclear
    elements = []
    for dots in axes.collections:
        if dots.get_offset_transform() is not axes.transData:
            raise Unclear
        drawn = [pair for pair in dots.get_offsets().tolist() if None not in pair]
        elements.append({"label": dots.get_label(), "points": _placed_points(axes, drawn)})
    return _point_frame(axes, "scatter") | {"elements": elements}


def _pie(axes: Any) -> Chart:
    from matplotlib.patches import Wedge

    elements = [
        {
            "label": wedge.get_label(),
            "angle": round(abs(float(wedge.theta2) - float(wedge.theta1)), 5),
            "radius": float(wedge.r),
        }
        for wedge in axes.patches
        if isinstance(wedge, Wedge)
    ]
    return {"type": "pie", "title": axes.get_title() or None, "elements": elements}


def _category(axis: Any, middle: float, width: float) -> str:
    """The label that a reader gives to a bar or a box."""
    from matplotlib.category import StrCategoryFormatter
    from matplotlib.ticker import FixedLocator

    formatter = axis.get_major_formatter()
    if isinstance(axis.get_major_locator(), FixedLocator) or isinstance(
        formatter, StrCategoryFormatter
    ):
        places = list(axis.get_majorticklocs())
        nearest = min(range(len(places)), key=lambda n: abs(places[n] - middle))
        gaps = [abs(place - places[nearest]) for place in places if place != places[nearest]]
        # Bars of several groups stand around one tick, but not as far off as the next category.
        if abs(places[nearest] - middle) >= min([*gaps, max(1, width)]) / 2:
            raise Unclear
        return str(formatter.format_ticks(places)[nearest])
    if date_of := _dates_of(axis):
        return date_of(middle)
    if axis.get_converter() is not None:
        raise Unclear
    return f"{middle:.10g}"


def _must_have_a_tick_each(axis: Any, bars: Any, across: int) -> None:
    """Two bars of one group that stand apart by one fixed tick would both get its label."""
    from matplotlib.ticker import FixedLocator

    if not isinstance(axis.get_major_locator(), FixedLocator):
        return
    ticks = axis.get_majorticklocs()
    middles = {bar.get_center()[across] for bar in bars if math.isfinite(sum(bar.get_center()))}
    if len({abs(ticks - middle).argmin() for middle in middles}) < len(middles):
        raise Unclear


def _group_names(axes: Any) -> list[str]:
    """seaborn names its groups only in the legend, by their colour."""
    legend = axes.get_legend()
    entries = zip(legend.legend_handles, legend.get_texts(), strict=True) if legend else ()
    keys = [(key.get_facecolor(), text) for key, text in entries if hasattr(key, "get_hatch")]
    names = []
    for bars in axes.containers:
        colours = {bar.get_facecolor() for bar in bars}
        matches = [text.get_text() for colour, text in keys if colours == {colour}]
        is_unnamed = str(bars.get_label()).startswith("_")
        names.append(matches[0] if is_unnamed and len(matches) == 1 else _name(bars, "Group"))
    return names


def _bars(axes: Any) -> Chart:
    (direction,) = {bars.orientation for bars in axes.containers}
    is_horizontal = direction == "horizontal"
    across = 1 if is_horizontal else 0
    for line in _series(axes):  # an error bar may be left out, but a curve may not
        places = line.get_xydata()[:, across]
        if len({place for place in places if math.isfinite(place)}) > 1:
            raise Unclear
    elements = []
    for bars, group in zip(axes.containers, _group_names(axes), strict=True):
        _must_have_a_tick_each(axes.yaxis if is_horizontal else axes.xaxis, bars, across)
        for bar in bars:
            size = bar.get_width(), bar.get_height()
            if not math.isfinite(size[1 - across]):
                continue
            middle = bar.get_xy()[across] + size[across] / 2
            label = _category(axes.yaxis if is_horizontal else axes.xaxis, middle, size[across])
            elements.append({"label": label, "group": group, "value": float(size[1 - across])})
    return _frame(axes, "bar", is_horizontal) | {"elements": elements}


def _boxes(axes: Any) -> Chart:
    medians = [line for line in axes.lines if hasattr(line, "_box")]
    (is_horizontal,) = {line._box_is_horizontal for line in medians}
    axis = axes.yaxis if is_horizontal else axes.xaxis
    if any(not hasattr(line, "_of_box_plot") for line in _series(axes)):
        raise Unclear
    elements = [
        {
            "label": _category(axis, line.get_xydata()[:, int(is_horizontal)].mean(), 0),
            "min": float(line._box["whislo"]),
            "first_quartile": float(line._box["q1"]),
            "median": float(line._box["med"]),
            "third_quartile": float(line._box["q3"]),
            "max": float(line._box["whishi"]),
            "outliers": [float(value) for value in line._box.get("fliers", [])],
        }
        for line in medians
        if math.isfinite(line._box["med"])
    ]
    if len({element["label"] for element in elements}) < len(elements):
        raise Unclear  # they differ by a group, which the format lacks
    if axes.get_xscale() != "linear" or axes.get_yscale() != "linear":
        # There seaborn hands matplotlib figures of its own, and moves the strokes afterwards.
        drawn = [line.get_xydata()[0, int(not is_horizontal)] for line in medians]
        if drawn != [element["median"] for element in elements]:
            raise Unclear
    return _frame(axes, "box_and_whisker", is_horizontal) | {"elements": elements}


def remember_boxes(pyplot: Any) -> None:
    """matplotlib keeps only the strokes of a box plot, so its figures are noted on its medians."""
    draw = pyplot.Axes.bxp

    @functools.wraps(draw)
    def draw_and_note(axes: Any, bxpstats: Any, *arguments: Any, **options: Any) -> Any:
        parts = draw(axes, bxpstats, *arguments, **options)
        for artists in parts.values():
            for artist in artists:
                artist._of_box_plot = True
        for box, median in zip(bxpstats, parts["medians"], strict=False):
            xs, ys = median.get_data()
            median._box, median._box_is_horizontal = box, xs[0] == xs[1] and ys[0] != ys[1]
        return parts

    pyplot.Axes.bxp = draw_and_note
