"""The tables of a PDF, a Word document or a web page."""

from typing import Any

from .cells import is_figure
from .delimited import from_frame
from .recipe import run
from .table import HAS_PASSWORD, Contents, Unreadable, count
from .text_files import TextFile


def read(path: str, kind: str) -> Contents:
    return _read_pdf(path) if kind == "pdf" else _read_docx(path)


def _read_pdf(path: str) -> Contents:
    import pdfplumber
    from pdfminer.pdfdocument import PDFPasswordIncorrect

    opened = f"__import__('pdfplumber').open({path!r})"
    try:
        document = run(opened)
    except pdfplumber.utils.exceptions.PdfminerException as error:
        if isinstance(error.args[0], PDFPasswordIncorrect):
            raise Unreadable(HAS_PASSWORD) from None
        raise
    runs: list[list[tuple[int, int]]] = []  # the page and place of each part of each table
    scanned, last = 0, None
    with document:
        pages = len(document.pages)
        for number, page in enumerate(document.pages):
            scanned += not page.chars
            for place, table in enumerate(page.find_tables()):
                rows = table.extract()
                if len(rows[0]) < 2 or not any(map(any, rows)):
                    continue  # a box around text or a picture
                edges = [round(column.bbox[0] / 3) for column in table.columns]
                follows = last and runs[-1][-1][0] == number - 1 and last[0] == edges
                if not (last and follows and _continues(rows[0], last[1])):
                    runs.append([])
                    last = edges, rows[0]
                runs[-1].append((number, place))
            page.close()
    contents = Contents("pdf", [])
    for parts in runs:
        (first, place), (end, _) = parts[0], parts[-1]
        name, rows = f"page {first + 1}", f"{opened}.pages[{first}].extract_tables()[{place}]"
        if end > first:
            name = f"pages {first + 1}-{end + 1}"
            rows = (
                f"[row for pages in [{opened}.pages] for p, t in {parts} "
                "for row in pages[p].extract_tables()[t]]"
            )
        contents.tables += from_frame(name, f"pd.DataFrame({rows})")
    contents.notes.append(
        f"It has {count(pages, 'page')}. Only tables with ruled lines are found; check them "
        f"against a page's text: `{opened}.pages[0].extract_text(layout=True)`."
    )
    if scanned:
        contents.notes += [f"{count(scanned, 'page')} with no text, as in a scan, cannot be read."]
    return contents


def _continues(row: list[Any], header: list[Any]) -> bool:
    return row == header or any(is_figure(cell or "") for cell in row)


def _read_docx(path: str) -> Contents:
    opened = f"__import__('docx').Document({path!r})"
    text = f"For its text: `[each.text for each in {opened}.paragraphs]`."
    contents = Contents("docx", [], [text])

    def add(tables: list[Any], source: str, name: str) -> None:
        for n, table in enumerate(tables):
            own = f"{source}.tables[{n}]"
            rows = f"[[''] * r.grid_cols_before + [c.text for c in r.cells] for r in {own}.rows]"
            contents.tables += from_frame(f"{name}{n + 1}", f"pd.DataFrame({rows})")
            for r, row in enumerate(table.rows):
                for c, cell in enumerate(row.cells):
                    add(cell.tables, f"{own}.rows[{r}].cells[{c}]", f"{name}{n + 1}.")

    add(run(opened).tables, opened, "table ")
    return contents


def read_html(text: TextFile) -> Contents:
    if "<table" not in text.head.lower() and text.is_small:
        return Contents("html", [], ["This is a web page with no table."])
    # As text, since read_html would take 1,5 for 15 and 007 for 7.
    call = (
        f"pd.read_html(__import__('io').StringIO({text.source()}), flavor='lxml', thousands=None, "
        "keep_default_na=False, displayed_only=False, "
        "converters=__import__('collections').defaultdict(lambda: str))"
    )
    contents = Contents("html", [])
    if text.is_small and (page := text.head.lower()).rfind("<table") > page.rfind("</table"):
        contents.notes.append("Ambiguous: the last table has no end, so the file may be cut short.")
    for n, frame in enumerate(run(call)):
        has_header = list(frame.columns) != list(range(frame.shape[1]))
        header = ".T.reset_index().T.replace('^Unnamed: .*', '', regex=True)" * has_header
        contents.tables += from_frame(f"table {n + 1}", f"{call}[{n}]{header}")
    return contents
