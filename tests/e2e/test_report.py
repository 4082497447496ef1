"""What a thread's report holds for someone who has only that page."""

import base64
import io
import json
import re

from model_server import Reply, call, cell
from PIL import Image

PLOT = "import matplotlib.pyplot as plt\nplt.figure(figsize=({}, 2)); plt.bar(['a', 'b'], {});"


def report(user, *options):
    return user.run("export", "t", "--format", "html", "--out", "-", *options).stdout


def titles(page):
    return re.findall('<img alt="(.*?)"', page)


def test_it_is_finished_and_keeps_the_warning(user):
    answer = r"""Growth is $\frac{150 - 80}{80} \approx 87.5\%$, from $80 to $150.

As of 01.02.2024.

![The chart](/home/user/chart.png) [The table](sandbox:/home/user/out.csv)"""
    script = [
        cell(PLOT.format(3, [80, 150]) + "print(150)"),
        cell(PLOT.format(4, [80, 150]) + "plt.title('Sales');"),
        cell(PLOT.format(8, [150, 80]) + "plt.title('Sales');"),
        cell(PLOT.format(3, [1, 2]) + "plt.title('Costs'); open('out.csv', 'w').write('a,é')"),
        call("download_file", path="/home/user/out.csv"),
        Reply(answer),
    ]
    user.ask(script, "--thread", "t")
    user.ask([cell("print(87.5)"), Reply("It is 87.5%.")], "--thread", "t")

    page = report(user)
    assert "Growth is (150 - 80)/80 ≈ 87.5%, from $80 to $150." in page
    assert re.findall('class="warning">(.*)<', page) == [
        "Check these figures, which no cell printed: 87.5"
    ]
    assert titles(page) == ["Sales", "Costs"]
    shown = base64.b64decode(re.search('base64,(.*?)"', page)[1])
    assert Image.open(io.BytesIO(shown)).width > 600
    assert all(path.name in page for path in (user.folder / "images").iterdir())
    ((name, enclosed),) = re.findall('<a (?:download="(.*?)" )?href=".*?,(.*?)"', page)
    assert (name, base64.b64decode(enclosed).decode()) == ("out.csv", "a,é")
    assert page.count("href=") == 1 and report(user, "--interactive") == page

    (user.folder / "output/out.csv").write_bytes(bytes(11 << 20))
    assert "out.csv is not enclosed" in report(user)


def test_a_notebook_keeps_no_link_into_the_sandbox(user):
    untouched = r"It is $\frac{a}{b}$: see `[x](sandbox:/x)` and [this](output/a.csv)."
    linked = (
        "![A chart](/home/user/c.png) and [the **table**](sandbox:/mnt/data/a.csv), "
        "by [us](https://example.com).\n\n| File |\n|---|\n| [b](sandbox:/home/user/b) |"
    )
    for answer in (untouched, linked):
        user.ask([Reply(answer)], "--thread", "t")
    cells = json.loads(user.run("export", "t", "--out", "-").stdout)["cells"]
    assert [each["source"] for each in cells[3::2]] == [
        untouched,
        "A chart and the **table**, by [us](https://example.com).\n\n| File |\n| --- |\n| b |\n",
    ]


def test_it_shows_the_charts_that_the_answer_names(user):
    def name_the_first(seen):
        return Reply("See " + re.search(r"images/\S+", seen.results[0])[0])

    drawn = [cell(PLOT.format(3, [n, 2]) + f"plt.title('Try {n}');") for n in (1, 2)]
    user.ask([*drawn, name_the_first], "--thread", "t")
    assert titles(report(user)) == ["Try 1"]


def test_a_plotly_figure_is_a_page_beside_its_json_and_a_summary_for_the_model(user):
    code = """import numpy as np, plotly.graph_objects as go
values = np.append(np.arange(100) / 4, np.nan)
traces = [go.Histogram(x=values, name="size"), go.Pie(labels=["a"], values=[7])]
go.Figure(traces, {"title": "T"})"""
    user.ask([cell(code), Reply("There.")], "--thread", "t")
    assert (
        "title: T\nhistogram 'size': x = 101 values, from 0 to 24.75, 1 missing\n"
        "pie: labels = ['a']; values = [7]\nThe user can open it as images/"
    ) in user.last_request.results[0]
    assert "without --interactive" in report(user) and "<script" not in report(user)
    assert user.run("export", "t", "--interactive").stdout == "t.html\n"
    assert "notebook" in user.run("export", "t", "--interactive", "-o", "a.ipynb", status=2).stderr

    (figure,) = user.json("run", "-p", "small", "-c", code)["charts"]
    assert figure.endswith(".json")
    assert "plotly.js v" in (user.folder / figure).with_suffix(".html").read_text()
