"""Files as people save them. test_describe.py runs this in a sandbox, which has the writers."""

import datetime
import gzip
import io
import json
import random
import re
import sqlite3
import tarfile
import zipfile
from pathlib import Path

import docx
import duckdb
import openpyxl
import pandas as pd
import pyreadstat
from paddock_describe.description import describe
from reportlab import platypus

COLUMNS = ["day", "town", "zip", "price"]
ROWS = [
    ["2024-01-31", "Zürich", "01234", 1234.5],
    ["2024-02-03", "Köln", "50667", -7.25],
    ["2024-03-04", "Genève", "00501", None],
]
CLEAN = [dict(zip(COLUMNS, row, strict=True)) for row in ROWS]
FRAME = pd.DataFrame(CLEAN)
PLAIN = FRAME.to_csv(index=False)
HEADER, BODY = PLAIN.split("\n", 1)
GERMAN = (
    "day;town;zip;price\n31.01.2024;Zürich;01234;1.234,50\n"
    "03.02.2024;Köln;50667;-7,25\n04.03.2024;Genève;00501;\n"
)


def workbook(name, engine):
    typed = [[datetime.datetime.fromisoformat(day), *rest] for day, *rest in ROWS]
    untidy = [["Sales"], [], COLUMNS, *typed[:2], [], typed[2], ["Total", None, None, 1227.25]]
    with pd.ExcelWriter(name, engine=engine) as file:
        pd.DataFrame(["Read me"]).to_excel(file, sheet_name="Cover", header=False, index=False)
        pd.DataFrame(untidy).to_excel(file, sheet_name="Q1", header=False, index=False, startcol=1)
    return Path(name).read_bytes()


def written(write):
    Path("made").unlink(missing_ok=True)
    write("made")
    return Path("made").read_bytes()


def zipped(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def tarred(name, content):
    entry = tarfile.TarInfo(name)
    entry.size = len(content)
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(entry, io.BytesIO(content))
    return data.getvalue()


def pdf(rows, **options):
    table = platypus.Table(rows, style=[("GRID", (0, 0), (-1, -1), 1, "black")], repeatRows=1)
    return written(lambda name: platypus.SimpleDocTemplate(name, **options).build([table]))


def word(name):
    document = docx.Document()
    table = document.add_table(0, len(COLUMNS))
    for row in [COLUMNS, *ROWS]:
        for cell, value in zip(table.add_row().cells, row, strict=True):
            cell.text = str(value or "")
    document.save(name)


def duck(name):
    with duckdb.connect(name) as database:
        database.from_df(FRAME).create("t")


def excel_2003():
    space = "urn:schemas-microsoft-com:office:spreadsheet"
    rows = (
        "".join(f'<Cell s:Index="{n}"><Data>{v}</Data></Cell>' for n, v in enumerate(row, 2) if v)
        for row in [COLUMNS, *ROWS]
    )
    table = f"<Table><Row>{'</Row><Row>'.join(rows)}</Row></Table>"
    return f'<Workbook xmlns="{space}" xmlns:s="{space}"><Worksheet>{table}</Worksheet></Workbook>'


def shop(connect):
    def write(name):
        database = connect(name)
        for statement in [
            "CREATE TABLE client (id INTEGER PRIMARY KEY)",
            'CREATE TABLE "an ""order""" (client INTEGER REFERENCES client (id), n INTEGER)',
            "CREATE VIEW big AS WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s "
            "WHERE n < 1001) SELECT a.n AS a, nullif(b.n * a.n, 1002001) AS b FROM s a, s b",
            "INSERT INTO client VALUES (1), (2)",
        ]:
            database.execute(statement)
        database.commit()
        if connect is sqlite3.connect:
            database.execute("PRAGMA journal_mode = WAL")
        database.close()

    return written(write)


def sheets(rows, copies=1, hide=False):
    book = openpyxl.Workbook()
    for sheet in [book.active, *(book.create_sheet() for _ in range(copies - 1))]:
        for row in rows:
            sheet.append(row)
        sheet.row_dimensions[3].hidden = sheet.column_dimensions["B"].hidden = hide
    return written(book.save)


def same_table():
    """Each of these must read as CLEAN."""
    lines = [json.dumps(row) for row in CLEAN]
    return {
        "plain.csv": PLAIN,
        'it\'s "quoted" 東京.csv': PLAIN,
        "bom.csv": PLAIN.encode("utf-8-sig"),
        "excel-unicode.txt": PLAIN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        "utf-16-without-bom.csv": PLAIN.encode("utf-16-le"),
        "german.csv": f"sep=;\nUmsätze für März\n{GERMAN}".encode("cp1252"),
        "french.csv": re.sub(r"(,\d\d)\n", r"\1 €\n", GERMAN.replace("1.234,", "1\u202f234,")),
        "old-mac.csv": PLAIN.replace("\n", "\r"),
        "pipes.txt": PLAIN.replace(",", " | "),
        "spaces.dat": PLAIN.replace(",\n", ",NA\n").replace(",", "   "),
        "compressed.csv.gz": gzip.compress(PLAIN.encode()),
        "report.csv": f"Sales\nBy:,Ann\n\n{PLAIN},,,\nTotal,,,1227.25\n\nSource: till\n",
        "units.csv": f"{HEADER}\n,,,EUR\n{BODY}",
        "joined.csv": PLAIN.replace("2024-03", f"{HEADER}\n2024-03"),
        "subtotals.csv": PLAIN.replace("2024-03", "Subtotal,,,1227.25\n2024-03"),
        "trailing-separators.csv": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
        "accounts.csv": PLAIN.replace("1234.5", '"$1,234.50"').replace("-7.25", "($7.25)"),
        "errors.csv": PLAIN.replace(",\n", ",#DIV/0!\n"),
        "csv-named-as.xls": PLAIN,
        "cover.xlsx": workbook("made.xlsx", "openpyxl"),
        "cover.ods": workbook("made.ods", "odf"),
        "records.json": json.dumps(CLEAN),
        "wrapped.json": json.dumps({"status": "ok", "result": {"items": CLEAN}}),
        "columns.json": pd.DataFrame(CLEAN).to_json(),
        "split.json": pd.DataFrame(CLEAN).to_json(orient="split"),
        "commented.json": "// export\n[" + ",\n".join(lines) + ",\n]",
        "lines.jsonl": "\n".join(lines).encode("utf-8-sig"),
        "fixed.txt": "Sales\n\n" + FRAME.fillna("").to_string(index=False),
        "typed.feather": written(FRAME.to_feather),
        "stata.dta": written(lambda name: FRAME.to_stata(name, write_index=False, version=118)),
        "spss.sav": written(lambda name: pyreadstat.write_sav(FRAME, name)),
        "sas.xpt": written(lambda name: pyreadstat.write_xport(FRAME, name)),
        "page.xls": FRAME.to_html(index=False, na_rep="").encode("cp1252"),
        "excel-2003.xls": excel_2003(),
        "records.xml": FRAME.to_xml(index=False, namespaces={"": "urn:shop"}),
        "report.pdf": pdf([COLUMNS, *ROWS]),
        "letter.docx": written(word),
        "a b?.sqlite": written(lambda name: FRAME.to_sql("t", sqlite3.connect(name), index=False)),
        "shop.duckdb": written(duck),
        "one.zip": zipped({"a.csv": PLAIN}),
        "several.zip": zipped({"notes.txt": "Hello", "in/a.csv": GERMAN}),
        "database.zip": zipped({"shop.duckdb": written(duck)}),
        "workbook.tar.gz": tarred("in/a.xlsx", workbook("made.xlsx", "openpyxl")),
        "lines.tar": tarred("a.json", json.dumps(CLEAN).encode()),
        "typed.parquet": pd.DataFrame(CLEAN).astype({"day": "datetime64[s]"}).to_parquet(),
    }


def examine(name, content):
    """A description, with the last table as `read`. Every call in it is run, and must be true."""
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    description = describe(str(Path(name).resolve()))
    frame = pd.DataFrame()
    for table in description["tables"]:
        frame = eval(table["read_with"], {"pd": pd})
        columns = [
            {"name": label, "type": str(values.dtype), "nulls": values.isna().sum()}
            for label, values in frame.items()
        ]
        assert (len(frame), columns) == (table["rows"], table["columns"]), (name, columns, table)
        assert table["text"] in description["text"]
        for call in re.findall("`((?:pd|df|__).*?)`", " ".join(table["notes"])):
            eval(call, {"pd": pd, "df": frame})
    for label in frame.select_dtypes("datetime"):
        frame[label] = frame[label].dt.strftime("%Y-%m-%d")
    rows = frame.tail(500).astype(object).where(frame.notna(), None).to_dict("records")
    return description | {"read": rows}


WORDS = [
    *("North", "north", "Total", "Total cost", "Sum", "NA", "None", "null", "n/a", "-", "kg", "%"),
    *("#1004", "* new", "Note", "a,b", "a;b", "a|b", "a\tb", 'say "hi"', "two\nlines", "back\\"),
    *(" padded", "it's", "Zürich", "東京", "1.5m", "20-11-45", "007", "1,2", "x y z", "name"),
]
NAMES = ["name", "id", "total", "date", "Sales, net", "a;b", "größe", "# of units", "2023", "x y"]


def clean_table(seed):
    """Every column of text has one plain word: with none, CSV could not tell it from numbers."""
    chance = random.Random(seed)
    day = datetime.datetime(2020, 1, 1)
    kinds = [
        lambda: chance.randint(0, 9),
        lambda: chance.randint(-(10**12), 10**12),
        lambda: round(chance.uniform(-100, 100), 2),
        lambda: float(f"{chance.random():.14f}e{chance.randint(-20, 20)}"),
        lambda: chance.random() < 0.5,
        lambda: day + datetime.timedelta(days=chance.randint(0, 999)),
        lambda: day + datetime.timedelta(seconds=chance.randint(0, 10**8)),
        *[lambda: chance.choice(WORDS)] * 3,
    ]
    rows, columns = chance.choice([1, 2, 3, 5, 12, 40]), {}
    for name in ["item", *chance.sample(NAMES, chance.randint(0, 5))]:
        make, gaps = chance.choice(kinds), chance.choice([0, 0, 0.3]) * bool(columns)
        columns[name] = [None if chance.random() < gaps else make() for _ in range(rows)]
        if make is kinds[-1]:
            columns[name][chance.randrange(rows)] = "plain"
    return pd.DataFrame(columns)[chance.sample(list(columns), len(columns))]


def harmed(seeds):
    """The clean tables that do not come back as they were written."""

    def values(frame):
        return [list(frame), *frame.astype(object).where(frame.notna(), None).values.tolist()]

    found = []
    for seed in seeds:
        frame, index = clean_table(seed), seed % 3 == 0
        whole = frame.reset_index(names="column_1") if index else frame
        for name, write in (("t.csv", frame.to_csv), ("t.xlsx", frame.to_excel)):
            write(name, index=index)
            description = describe(name)
            read = [values(eval(t["read_with"], {"pd": pd})) for t in description["tables"]]
            if read != [values(whole)]:
                found.append(f"Seed {seed}:\n{frame.to_csv(index=False)}{description['text']}")
    return found
