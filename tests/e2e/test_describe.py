"""paddock_describe, in a real sandbox. Most cases call it from a cell, to save starting Python."""

import json
from pathlib import Path

import pytest

CASES = Path(__file__).with_name("describe_cases.py")
SET_UP = """
import json, pathlib, describe_cases
from paddock_describe.description import describe

def examine(name, content=None):
    if content is not None:
        pathlib.Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    description = describe(name)
    return {**description, "read": describe_cases.read(description)}
"""


@pytest.fixture
def evaluate(session):
    session.put(CASES.name, CASES.read_bytes())
    assert session.run(SET_UP)["error"] is None

    def evaluate(expression):
        execution = session.run(f"print(json.dumps({expression}))")
        assert execution["error"] is None, execution["error"]["traceback"]
        return json.loads(execution["stdout"])

    return evaluate


def test_every_way_of_saving_a_table_reads_as_that_table(evaluate):
    clean = evaluate("describe_cases.CLEAN")
    found = evaluate("{n: examine(n, c) for n, c in describe_cases.same_table().items()}")
    assert {name: each["read"] for name, each in found.items()} == dict.fromkeys(found, clean)
    for name, each in found.items():
        table = each["tables"][-1]
        assert (table["rows"], table["sample"]) == (3, clean), name
        assert [column["nulls"] for column in table["columns"]] == [0, 0, 0, 1], name
    assert [table["name"] for table in found["cover.xlsx"]["tables"]] == ["Cover", "Q1"]


def test_the_encoding_is_judged_on_the_whole_file(evaluate):
    words = {
        "cp932": "東京の売上",
        "cp949": "서울 매출",
        "gb18030": "销售总额",
        "cp950": "臺北銷售",
        "cp1251": "Москва",
        "cp1250": "Łódź Świętokrzyska",
        "cp1252": "São Paulo – 5 €",
    }
    for encoding, word in words.items():
        content = ("id,city\n" + "1,Paris\n" * 500 + f"2,{word}\n").encode(encoding)
        found = evaluate(f"examine('a.csv', {content!r})")
        assert found["read"][-1] == {"id": 2, "city": word}
        assert encoding in found["text"]


# The file, the values of its column `a`, and what a note must say.
DOUBTS = [
    ("a,b\n01/02/2024,1\n03/04/2024,2\n", ["2024-01-02", "2024-03-04"], "day first and month"),
    ("a,b\n01/02/2024,31/01/2024\n", ["2024-02-01"], "like those of another column"),
    ("a,b\n2024-01-31,1\n2024-02-30,2\n", ["2024-01-31", "2024-02-30"], "'2024-02-30' does not"),
    ('a,b\n"1,234",x\n"5,678",y\n', [1234, 5678], "decimals or thousands"),
    ("a;b\n1.234;0,5\n5.678;1,25\n", [1234, 5678], "as other columns suggest"),
    ("a,b\n1,x\nabout 2,y\n3,z\n", ["1", "about 2", "3"], "1 value such as 'about 2'"),
    ("a,b\n$1,x\n€2,y\n", ["$1", "€2"], "mixes units"),
    ("a,b\n12%,x\n7.5%,y\n", [12, 7.5], "nothing is scaled"),
    ("a,b\nUS,1\nNA,2\n,3\n", ["US", "NA", None], "'NA' is kept"),
    ("a,b\nMild,1\nNone,2\n", ["Mild", "None"], "'None' is kept"),
    ("a,b\nNorth,1\nnorth,2\n", ["North", "north"], "may be one value"),
    ("a,b\n12345678901234567,1\n,2\n", ["12345678901234567", None], "identifiers"),
    ("a,b,c\nBP,UK,1\nTotal,FR,2\nEni,IT,3\n", ["BP", "Total", "Eni"], "kept 1 row named like"),
    ("a,b\n1,x\n2,y,z\n3,w\n", [1, 2, 3], "more values than the header"),
    ('a,b\n1,"x\n2,y\n', [1, 2], "never closed"),
    ("a,a\n1,2\n", [1], "is repeated"),
    ("x,y\n1,2\n3,4\n\nCosts\na,b\n5,6\n", [5], "'Costs'"),
]


def test_doubts_are_stated_and_no_value_is_lost(evaluate):
    for content, values, note in DOUBTS:
        found = evaluate(f"examine('a.csv', {content!r})")
        assert [row["a"] for row in found["read"]] == values, content
        assert note in found["text"], content


HEADERS = [
    ("1,2.5\n3,4.5\n", [{"column_1": 1, "column_2": 2.5}, {"column_1": 3, "column_2": 4.5}]),
    ("land,2023,2024\nPeru,1.5,2\n", [{"land": "Peru", "2023": 1.5, "2024": 2}]),
    ("price\n1,5\n2,25\n", [{"price": 1.5}, {"price": 2.25}]),
    (
        ",Q1,,Q2,\nid,in,out,in,out\n1,2,3,4,5\n",
        [{"id": 1, "Q1 in": 2, "Q1 out": 3, "Q2 in": 4, "Q2 out": 5}],
    ),
    ("self,'); exit(); ('\n2024-01-02,$3\n", [{"self": "2024-01-02", "'); exit(); ('": 3}]),
    ("a,b\n", []),
    ("# made by, us\nname,city,job\nAnn,Rome,x\n", [{"name": "Ann", "city": "Rome", "job": "x"}]),
    ("date,time\n45322,30000\n", [{"date": "2024-01-31", "time": 30000}]),
    ("date,n\n20240131,1\n,2\n", [{"date": "2024-01-31", "n": 1}, {"date": None, "n": 2}]),
    ("date,n\n20240199,1\n", [{"date": 20240199, "n": 1}]),
]


def test_headers_are_found_and_their_names_are_only_text(evaluate):
    for content, rows in HEADERS:
        assert evaluate(f"examine('a.csv', {content!r})")["read"] == rows, content


@pytest.mark.parametrize("end", ["Total,,9\n", "Total,,9\nSource: till\n"])
def test_the_last_rows_of_a_large_file_count(session, evaluate, end):
    rows = "".join(f"{n},{10000 + n % 999},7\n" for n in range(700_000))
    session.put("a.csv", f"Title\nid,zip,amount\n{rows}1,01234,\n2,99999,0.5\n{end}".encode())
    table = evaluate("describe('a.csv')")["tables"][0]
    assert table["rows"] == 700_002
    assert table["columns"][1:] == [
        {"name": "zip", "type": "str", "nulls": 0},
        {"name": "amount", "type": "float64", "nulls": 1},
    ]
    session.run("import pandas as pd")
    assert evaluate(f"{table['read_with']}.zip.tolist()[-2:]") == ["01234", "99999"]


def test_the_api_describes_a_file_or_says_why_not(daemon, session):
    def get(name, content):
        session.put(name, content)
        return daemon.http.get(f"/api/v1/sessions/{session.id}/descriptions/{name}")

    description = get("a.csv", b"n,note\n1,\x1b[31mred\n").json()
    assert description["tables"][0]["read_with"] == "pd.read_csv('/home/user/a.csv')"
    assert "\x1b" not in description["text"]
    for content, cause in [
        (b"", "empty"),
        (b'[{"a": 1},\n{"a" 2}]', "line 2"),
        (b"%PDF-1.7", "not CSV"),
    ]:
        reply = get("bad", content)
        assert reply.status_code == 400
        assert cause in reply.json()["error"]["message"]
    listing = daemon.http.get(f"/api/v1/sessions/{session.id}/packages").json()
    assert listing["python"].startswith("3.13.")
    assert {"pandas", "duckdb", "odfpy"} <= set(listing["packages"])
