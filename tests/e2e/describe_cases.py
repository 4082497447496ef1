"""Files as people save them. test_describe.py runs this in a sandbox, which has the writers."""

import datetime
import gzip
import json
from pathlib import Path

import pandas as pd

COLUMNS = ["day", "town", "zip", "price"]
ROWS = [
    ["2024-01-31", "Zürich", "01234", 1234.5],
    ["2024-02-03", "Köln", "50667", -7.25],
    ["2024-03-04", "Genève", "00501", None],
]
CLEAN = [dict(zip(COLUMNS, row, strict=True)) for row in ROWS]
PLAIN = pd.DataFrame(CLEAN).to_csv(index=False)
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


def same_table():
    """Each of these must read as CLEAN."""
    lines = [json.dumps(row) for row in CLEAN]
    return {
        "plain.csv": PLAIN,
        'it\'s "quoted" 東京.csv': PLAIN,
        "bom.csv": PLAIN.encode("utf-8-sig"),
        "excel-unicode.txt": PLAIN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        "utf-16-without-bom.csv": PLAIN.encode("utf-16-le"),
        "german.csv": f"sep=;\n{GERMAN}".encode("cp1252"),
        "french.csv": GERMAN.replace("1.234", "1\u202f234").replace(",50", ",50 €"),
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
        "typed.parquet": pd.DataFrame(CLEAN).astype({"day": "datetime64[s]"}).to_parquet(),
    }


def read(description):
    """What the last table's `read_with` really gives."""
    frame = eval(description["tables"][-1]["read_with"], {"pd": pd})
    for name in frame.select_dtypes("datetime"):
        frame[name] = frame[name].dt.strftime("%Y-%m-%d")
    return frame.astype(object).where(frame.notna(), None).to_dict("records")
