"""E2B's `result.chart` is what was drawn, or it is absent."""

import pytest

IMPORTS = "import matplotlib.pyplot as plt, pandas as pd, seaborn as sns\n"
LONG = "t = pd.DataFrame({'k': list('aabb'), 'g': list('xyxy'), 'v': [1, 2, 3, 4]})\n"


def chart_of(sandbox, code):
    execution = sandbox.run_code(IMPORTS + code)
    assert execution.error is None, execution.error
    (figure,) = execution.results
    assert figure.png
    return figure.chart


@pytest.mark.parametrize(
    ("code", "bars"),
    [
        ("plt.bar(['x', 'y', 'z'], [4, 4, 4])", [("x", 4), ("y", 4), ("z", 4)]),
        ("plt.bar(['x'], [7])", [("x", 7)]),
        ("plt.barh(['x', 'y'], [4, 5], height=[.2, .6])", [("x", 4), ("y", 5)]),
        ("plt.bar([2020, 2021, 2024], [1, 2, 3])", [("2020", 1), ("2021", 2), ("2024", 3)]),
        ("plt.bar(['x', 'y'], [1, 2]); plt.bar(['z'], [3])", [("x", 1), ("y", 2), ("z", 3)]),
        (
            "plt.bar(pd.date_range('2024-03-01', periods=1, tz='Asia/Tokyo'), [2])",
            [("2024-03-01T00:00:00+09:00", 2)],
        ),
        ("plt.hist([0, 0, 4], bins=2)", [("1", 2), ("3", 1)]),
        ("pd.Series([5, 5], index=['x', 'y']).plot.barh()", [("x", 5), ("y", 5)]),
        ("plt.bar(pd.to_datetime(['2024-03-01']), [2])", [("2024-03-01T00:00:00+00:00", 2)]),
    ],
)
def test_bars(sandbox, code, bars):
    assert [(bar.label, bar.value) for bar in chart_of(sandbox, code).elements] == bars


@pytest.mark.parametrize(
    "code",
    [
        "sns.barplot(t, x='k', y='v', hue='g')",
        "t.pivot(index='k', columns='g', values='v').plot.bar()",
        "t.pivot(index='k', columns='g', values='v').plot.barh(stacked=True)",
    ],
)
def test_grouped_bars(sandbox, code):
    chart = chart_of(sandbox, LONG + code)
    found = sorted((bar.label, bar.group, bar.value) for bar in chart.elements)
    assert found == [("a", "x", 1), ("a", "y", 2), ("b", "x", 3), ("b", "y", 4)]
    assert chart.x_label == "k"


@pytest.mark.parametrize(
    "draw",
    [
        "plt.boxplot([v], tick_labels=['a'])",
        "plt.boxplot([v], tick_labels=['a'], patch_artist=True, orientation='horizontal')",
        "sns.boxplot(x=['a'] * 7, y=v)",
    ],
)
def test_boxes(sandbox, draw):
    (box,) = chart_of(sandbox, f"v = [-50, 1, 2, 3, 4, 5, 60]\n{draw}").elements
    quartiles = (box.min, box.first_quartile, box.median, box.third_quartile, box.max)
    assert (box.label, quartiles, box.outliers) == ("a", (1, 1.5, 3, 4.5, 5), [-50, 60])


def test_lines_dots_and_wedges(sandbox):
    (flat,) = chart_of(sandbox, "plt.plot([0, 1], [3, 3], label='flat'); plt.axhline(9)").elements
    assert (flat.label, flat.points) == ("flat", [(0, 3), (1, 3)])
    code = "_, (a, b) = plt.subplots(2); a.scatter([1], [2]); b.pie([1, 3], labels=['x', 'y']);"
    dots, pie = chart_of(sandbox, code).elements
    assert dots.elements[0].points == [(1, 2)]
    assert [(wedge.label, wedge.angle) for wedge in pie.elements] == [("x", 90), ("y", 270)]


@pytest.mark.parametrize(
    "code",
    [
        "plt.bar([0, .3, 1], [1, 2, 3], width=.1); plt.xticks([0, 1])",
        LONG + "sns.boxplot(t, x='k', y='v', hue='g')",
        "plt.polar([0, 1], [1, 2])",
        "plt.bar(['x', 'y'], [1, 2]); plt.barh([5], [3])",
        "plt.bar(range(9), range(9)); plt.xticks([0, 8], ['first', 'last'])",
    ],
)
def test_what_the_format_cannot_say_is_absent(sandbox, code):
    chart = chart_of(sandbox, code)
    assert (chart.type, chart.elements) == ("unknown", [])


@pytest.mark.parametrize(
    "draw", ["pd.Series([1, 2], index=days).plot()", "plt.scatter(days, [1, 2])"]
)
def test_dates_are_not_matplotlib_s_numbers_for_them(sandbox, draw):
    chart = chart_of(sandbox, f"days = pd.date_range('2024-01-01', periods=2, freq='MS')\n{draw}")
    points = [(x[:10], y) for x, y in chart.elements[0].points]
    assert (chart.x_scale, points) == ("datetime", [("2024-01-01", 1), ("2024-02-01", 2)])
