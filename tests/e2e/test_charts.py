"""Each figure comes back once, and looks right."""

import base64
import io

import pytest
from PIL import Image

PLOTLY = "application/vnd.plotly.v1+json"


@pytest.fixture
def draw(session):
    session.run("import matplotlib, matplotlib.pyplot as plt, pandas as pd")

    def draw(code):
        execution = session.run(code)
        assert (execution["error"], execution["stderr"]) == (None, ""), code
        return execution["results"]

    return draw


def picture(bundle):
    return Image.open(io.BytesIO(base64.b64decode(bundle["image/png"]))).convert("RGB")


def test_a_chart_that_is_never_shown_is_the_only_result(draw):
    [bundle] = draw("pd.DataFrame({'v': [1, 2]}).plot.bar(figsize=(10, 6), color='#ff0000')")
    assert bundle["text/plain"] == "<Figure size 1000x600 with 1 Axes>"
    image = picture(bundle)
    red = {colour: n for n, colour in image.getcolors(1 << 16)}[255, 0, 0]
    assert 0.2 < red / (image.width * image.height) < 0.4


COUNTS = [
    ("plt.plot([1, 2]); plt.show()", 1),
    ("print('hi')", 0),
    ("fig, ax = plt.subplots(); ax.plot([1]); plt.show(); fig", 1),
    ("fig", 1),
    ("fig, ax = plt.subplots(); fig.show(); display(fig); fig.savefig('a.png')", 1),
    ("fig, ax = plt.subplots(); display(fig); ax.plot([1])", 2),
    ("for n in range(3): plt.figure(); plt.plot([n])", 3),
    ("plt.hist([1, 2])", 1),
    ("plt.plot([1]); plt.ylim(0, 2)", 1),
    ("pd.DataFrame({'a': [1], 'b': [2]}).hist()", 1),
    ("plt.plot([1]); plt.savefig('a.svg'); plt.close()", 0),
    ("plt.figure(); plt.show()", 0),
    ("matplotlib.use('Agg'); plt.plot([1]); plt.show()", 1),
    ("matplotlib.use('TkAgg'); plt.plot([1]); plt.show()", 1),
]


def test_each_figure_comes_back_once(draw):
    for code, count in COUNTS:
        assert ["image/png" in bundle for bundle in draw(code)] == [True] * count, code


def test_a_figure_that_cannot_be_drawn_is_the_cells_error(session, draw):
    assert "Unknown symbol" in session.run(r"plt.title('$\qqq$')")["error"]["value"]
    assert draw("pass") == []


@pytest.mark.parametrize("fonts", ["DejaVu Sans", "SimHei", "No Such Font"])
def test_every_script_gets_real_glyphs(draw, fonts):
    # matplotlib warns on stderr of each glyph that it lacks.
    draw(f"plt.rcParams['font.sans-serif'] = [{fonts!r}]")
    [bundle] = draw("plt.plot([-1]); plt.title('销售 売上 매출 बिक्री المبيعات விற்பனை বিক্রয় ขาย')")
    [other] = draw("plt.plot([-1]); plt.title('售销 上売 출매 बिक्री المبيعات விற்பனை বিক্রয় ขาย')")
    assert picture(bundle) != picture(other)


def test_plotly_works_offline(session, draw):
    [bundle] = draw("import plotly.express as px; fig = px.bar(y=[1, 2]); fig.show(); fig")
    assert bundle[PLOTLY]["data"][0]["type"] == "bar"
    assert "write_html" in session.run("fig.write_image('a.png')")["error"]["value"]


def test_a_chart_is_cropped_just_as_matplotlib_would(session):
    session.printed("import base64, io, pandas as pd, matplotlib.pyplot as plt")
    for drawing in (
        "pd.Series([3, 1], index=['a long label', 'b']).plot.bar(title='T', ylabel='y')",
        "plt.plot([1e9, 2e9], label='x'); plt.legend(bbox_to_anchor=(1.3, 1)); plt.suptitle('S')",
        "plt.imshow([[1, 2]]); plt.annotate('far', (0, 0), (3, -2), arrowprops={})",
        "plt.pie([1, 2], labels=['one', 'two']); plt.figtext(1.2, 0, 'aside')",
        "plt.semilogy([1, 1000]); plt.twiny().set_xlabel('top'); plt.title('T')",
        "plt.table([['a', 'b']]); plt.colorbar(plt.scatter([1], [1], c=[1]))",
    ):
        (result,) = session.run(drawing)["results"]
        expected = session.printed(
            f"{drawing}; png = io.BytesIO()\n"
            "plt.savefig(png, bbox_inches='tight', pil_kwargs={'compress_level': 4}); plt.close()\n"
            "print(base64.b64encode(png.getvalue()).decode())"
        )
        assert result["image/png"] == expected, drawing


def test_a_chart_can_be_saved_as_pdf_and_svg(session):
    session.printed("import matplotlib.pyplot as plt, pypdf; plt.title('Sales'); plt.plot([-1, 2])")
    saved = session.printed(
        "plt.title('Sales'); plt.savefig('a.svg'); plt.savefig('a.pdf')\n"
        "print(pypdf.PdfReader('a.pdf').pages[0].extract_text())"
    )
    assert "Sales" in saved and b"<svg" in session.get("a.svg")
