"""paddock_describe, in a real sandbox. Most cases call it from a cell, to save starting Python."""

import json
import re
from pathlib import Path

import pytest

CASES = Path(__file__).with_name("describe_cases.py")
SET_UP = "import json, describe_cases; from describe_cases import *"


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
    clean = evaluate("CLEAN")
    found = evaluate("{n: examine(n, c) for n, c in same_table().items()}")
    assert {name: each["read"] for name, each in found.items()} == dict.fromkeys(found, clean)
    for name, each in found.items():
        table = each["tables"][-1]
        assert (table["rows"], table["sample"]) == (3, clean), name
    assert [table["name"] for table in found["cover.xlsx"]["tables"]] == ["Cover", "Q1"]
    assert "'notes.txt' (5 bytes): text" in found["several.zip"]["text"]


def test_a_clean_table_comes_back_with_every_row_and_value(evaluate):
    assert evaluate("harmed(range(200))") == []


@pytest.mark.parametrize("library", ["sqlite3", "duckdb"])
def test_a_database_gives_its_tables_and_keys_and_is_not_changed(evaluate, library):
    found = evaluate(f"examine('a.db', content := shop({library}.connect))")
    rows = {table["name"]: table["rows"] for table in found["tables"]}
    assert rows == {"client": 2, 'an "order"': 0, "big": 1001**2}
    assert "PRIMARY KEY(id)" in found["text"]
    assert "FOREIGN KEY (client) REFERENCES client(id)" in found["text"]
    assert evaluate("[path.read_bytes() == content for path in Path().glob('a.db*')]") == [True]


def test_every_table_is_listed_under_its_own_name(evaluate):
    for content in ["sheets([['a'], [1]], 30)", "json.dumps({n: [{'a': n}] for n in range(30)})"]:
        found = evaluate(f"examine('many', {content})")
        assert len({table["name"] for table in found["tables"]}) == 30
        assert all(repr(table["name"]) in found["text"][:1500] for table in found["tables"])
    found = evaluate("examine('a.pdf', pdf([['n', 'm'], *([n, 'x'] for n in range(100, 200))]))")
    assert [row["n"] for row in found["read"]] == list(range(100, 200))


def test_what_a_workbook_does_not_show_is_reported(evaluate):
    rows = [["a", "b", "twice"], [1, 5, "=A2*2"], [2, 6, "=A3*2"], [3, 9, "=A4*2"]]
    found = evaluate(f"examine('a.xlsx', sheets({rows}, hide=True))")
    assert len(found["read"]) == 3
    assert "Hidden rows are included; without them: `df.drop(index=[1])`" in found["text"]
    assert "Hidden columns are included: 'b'" in found["text"]
    assert "'twice' holds 3 formulas with no saved value" in found["text"]
    for engine in ("xlsxwriter", "odf"):
        write = (
            f"lambda name: pd.DataFrame({rows[1:]}).to_excel(open(name, 'wb'), engine={engine!r})"
        )
        has_formulas = "no saved value" in evaluate(f"examine('a', written({write}))")["text"]
        assert has_formulas == (engine == "xlsxwriter")  # pandas gives odf only their text


def test_labels_replace_codes_only_if_each_code_has_one(evaluate):
    for labels, values in [({1: "low", 9: "high"}, ["low", "high"]), ({9: "refused"}, [1, 9])]:
        options = f"column_labels=['Your age'], variable_value_labels={{'a': {labels}}}"
        write = f"lambda name: pyreadstat.write_sav(pd.DataFrame({{'a': [1, 9]}}), name, {options})"
        found = evaluate(f"examine('a.sav', written({write}))")
        assert [row["a"] for row in found["read"]] == values
        assert "Your age" in found["text"] and labels[9] in found["text"]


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
        assert "is not UTF-8" in found["text"]


def test_a_few_letters_or_symbols_are_read_as_western_with_the_other_reading(evaluate):
    for values in (["Zürich", "Köln", "Genève"], ["from £1.50"], ["21°C", "hot"], ["Málaga"]):
        content = ("a;n\n" + "".join(f"{value};1\n" for value in values)).encode("cp1252")
        assert [row["a"] for row in evaluate(f"examine('a.csv', {content!r})")["read"]] == values
    content = "Ł,n\n007,1\n".encode("cp1250")
    found = evaluate(f"examine('a.csv', {content!r})")
    assert found["notes"][0].startswith("Ambiguous") and found["read"] == [{"£": "007", "n": 1}]
    other = re.search("if the file is cp1250: `(.*)`", found["text"])[1]
    assert evaluate(f"{other}.to_dict('records')") == [{"Ł": "007", "n": 1}]


# The file, the values of its column `a`, and what a note must say.
DOUBTS = [
    ("a,b\n01/02/2024,1\n03/04/2024,2\n", ["01/02/2024", "03/04/2024"], "day first and month"),
    ("a;b\n01.02.2024;1\n", ["2024-02-01"], "For month first"),
    ("a,b\n19/07/48,x\n", ["19/07/48"], "gives no century"),
    ("a,b\n14-08-17,x\n", ["14-08-17"], "may be a code"),
    ("a,b\n2.1,x\n2.10,y\n", ["2.1", "2.10"], "may be different codes"),
    ("a,b\n10.100.200.100,x\n", ["10.100.200.100"], "addresses"),
    ('a,b\n"2,5",x\n4,y\n', ["2,5", "4"], "may be lists"),
    ("a,b\n3m,x\n80000,y\n", ["3m", "80000"], "only some values have 'm'"),
    ("a,b\n x,1\nyy y,2\n", [" x", "yy y"], "spaces around 1 value"),
    ("a,b\nx,NA\nNA,2\n", ["x", None], ""),
    ("a,b\nx,4\ny,7\nTotal,12\n", ["x", "y", "Total"], "`df.drop(index=[2])`"),
    ("a,b\nx,4\ny,7\nTotal,11\n", ["x", "y"], "totals that add up"),
    ("a,b,c\nx,1,9\ny,2,4\nz,1,5\n,4,6\n", ["x", "y", "z", None], ""),
    (
        "a,b,c\nF,x,1\nM,x,2\nTotal,x,3\nF,y,2\nM,y,2\nTotal,y,4\n",
        ["F", "M", "Total"] * 2,
        "2 rows may",
    ),
    ("a,b,c\n#7,x,1\n#8,y,2\n#9,,\n", ["#7", "#8", "#9"], ""),
    ("a,b,c\nx,low,low\ny,1,2\nz,3,5\nw,4,4\n", ["x", "y", "z", "w"], "Top rows, as in the file"),
    ("a,b\nx,1\ny,2\n\nz,sick\nw,3\n", ["x", "y", "z", "w"], "may head another table"),
    ("a\tb\nfirst\t1\t2\nsecond\t3\t4\n", [1, 3], "as R does"),
    ('b,a\n"2\\" nail, zinc",1\n', [1], "escapechar"),
    ("b         a  c\nNew Town     2\nEly       3  4\nRye       5  6\n", [None, 3, 5], "read_fwf"),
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
    ("a,b,c\nBP,UK,1\nTotal,FR,2\nEni,IT,3\n", ["BP", "Total", "Eni"], "1 row may sum up others"),
    ("a,b\n1,x\n2,y,z\n3,w\n", [1, 2, 3], "more values than the header"),
    ('a,b\n1,"x\n2,y\n', [1, 2], "never closed"),
    ("a,b,c\nIda,A,F\nJo,7,8\nKit,6,9\nLu,5,4\n", ["Ida", "Jo", "Kit", "Lu"], "part of the header"),
    ("a,b,c\nUnit,kg,m\nJo,7,8\nKit,6,9\n", ["Jo", "Kit"], "row of units"),
    ("a,b\n3 May,x\n4 May,y\n", ["3 May", "4 May"], "may not be a unit"),
    ("a,b\n1960s,x\n1970s,y\n", ["1960s", "1970s"], "may not be a unit"),
    ("a,b\n3 days,x\n4 days,y\n", [3, 4], "'days' is dropped"),
    ("a\tb\n4,1\tx\n2\ty\n", ["4,1", "2"], "may be lists"),
    ("a,b,c\n1,2,3\n4,5,6\n7,8", [1, 4, 7], "may be cut short"),
    ("<table><tr><th>a<th>b<tr><td>1<td>2<tr><td>3", [1, 3], "may be cut short"),
    ("a,b\nUp,100\nHeat,161\nTotal Recall,261\n", ["Up", "Heat", "Total Recall"], "may sum up"),
    ("a,b\nUp,4\nIt,5\nSum 41,9\nUs,2\n", ["Up", "It", "Sum 41", "Us"], "index=[2]"),
    ("a,cost\nx,4\ny,7\nTotal cost,11\n", ["x", "y"], "totals that add up"),
    ("a,b\nx,4\ny,7\n\nTotal due,11\n", ["x", "y"], "totals that add up"),
    ("a,b\n5g,x\n6g,y\n", ["5g", "6g"], "may not be a unit"),
    ("a,b\n5g,x\n250g,y\n", [5, 250], "'g' is dropped"),
    ('a,b\n"101,102",1.5\n"104,107",2\n', ["101,102", "104,107"], "may be lists"),
    ('a,b\n"205,101,330",x\n103,y\n', ["205,101,330", "103"], "may be lists"),
    ("a;b\n98 101;x\n99;y\n", ["98 101", "99"], "may be lists"),
    ('a,b\n"410,250",1.5\n"325,500",2\n', [410250, 325500], "As lists"),
    ('a,ids\n1.5,"7,102"\n2,9\n', [1.5, 2], "'7,102' may be lists"),
    ('a,b\n"101,002",x\n950,y\n', [101002, 950], "smaller numbers suggest"),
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
    ("date,time\n45322,30000\n", [{"date": 45322, "time": 30000}]),
    ("shop,1,2,3\nEly,7,5,9\n", [{"shop": "Ely", "1": 7, "2": 5, "3": 9}]),
    (
        "id,In,,Out,\n,2021,2022,2021,2022\nx,1,2,3,5\n",
        [{"id": "x", "In 2021": 1, "In 2022": 2, "Out 2021": 3, "Out 2022": 5}],
    ),
    (",a,a\n,min,max\nkey,,\nx,1,5\n", [{"key": "x", "a min": 1, "a max": 5}]),
    (
        "By Ann,Rig 4, in May\nhz,db\n50,1.5\n60,2.5\n",
        [{"hz": 50, "db": 1.5}, {"hz": 60, "db": 2.5}],
    ),
    (",text\nV1,Why not\n", [{"column_1": "V1", "text": "Why not"}]),
    ("# x y\n1 2.5\n3 4.5\n", [{"x": 1, "y": 2.5}, {"x": 3, "y": 4.5}]),
    (
        "Id,X9\nUnit,kg\nKind,raw\nSeen,\n2020,1\n2021,3\n2022,2\n2023,2\n2024,2\n",
        [{"column_1": 2020 + n, "column_2": v} for n, v in enumerate([1, 3, 2, 2, 2])],
    ),
    ("a,,b,c,\n1,2,3\n", [{"a": 1, "column_2": 2, "b": 3, "c": None}]),
    ("3 May 2021,4.50\n", [{"column_1": "2021-05-03", "column_2": 4.5}]),
    ("date,n\n20240131,1\n,2\n", [{"date": "2024-01-31", "n": 1}, {"date": None, "n": 2}]),
    ("town,0-15,16-64,65+\nEly,7,5,9\n", [{"town": "Ely", "0-15": 7, "16-64": 5, "65+": 9}]),
    ("idle,code_share\n1.10,2.50\n", [{"idle": 1.1, "code_share": 2.5}]),
    *(
        (console, [{"id": 1, "name": "Al"}, {"id": 2, "name": "Bo"}])
        for console in [
            " id | name\n----+------\n  1 | Al\n  2 | Bo\n(2 rows)\n",
            "+----+------+\n| id | name |\n+----+------+\n"
            "|  1 | Al   |\n|  2 | Bo   |\n+----+------+\n",
            "id       name\n-------- ----\n       1 Al\n       2 Bo\n",
        ]
    ),
    ("date,n\n20240199,1\n", [{"date": 20240199, "n": 1}]),
]


def test_headers_are_found_and_their_names_are_only_text(evaluate):
    for content, rows in HEADERS:
        assert evaluate(f"examine('a.csv', {content!r})")["read"] == rows, content


def test_figures_are_a_header_beyond_doubt_only_if_no_record_would_hold_them(evaluate):
    for content, is_in_doubt in [
        ("Ann,2021\nBob,35\nCy,700\n", True),
        ("2021,x\n35,y\n700,z\n", True),
        ("Ann,2021,1999,2005\nBob,35,1,2\n", True),
        ("Ann,2021,2022\nBob,1500,3200\n", True),
        ("Ann,1,2,3\nBob,70,5,900\n", True),
        ("Ann,1,2,3,4,5\nBob,3,5,1,1,2\n", True),
        ("0,1,2\n7,5,9\n", True),
        ("1,2,3,4,5\n70,55,900,12,31\n", True),
        ("1,2,3\n", True),
        ("land,2021,2022\nPeru,1.5,32\n", False),
        ("land,2021,2022,2023\nPeru,1500,3200,4100\n", False),
        ("shop,1,2,3,4,5\nEly,30,55,10,12,20\n", False),
        ("shop,2021-01,2021-02\nEly,3,5\n", False),
    ]:
        text = evaluate(f"examine('a.csv', {content!r})")["text"]
        assert ("Ambiguous: the first row" in text) == is_in_doubt, content


@pytest.mark.parametrize("end", ["Total,,4900000.5\n", "Total,,4900000.5\nSource: till\n"])
def test_the_last_rows_of_a_large_file_count(session, evaluate, end):
    rows = "".join(f"{n},{10000 + n % 999},7\n" for n in range(700_000))
    session.put("a.csv", f"Title\nid,zip,amount\n{rows}1,01234,\n2,99999,0.5\n{end}".encode())
    table = evaluate("describe('a.csv')")["tables"][0]
    assert table["rows"] == 700_002
    assert table["columns"][1:] == [
        {"name": "zip", "type": "str", "nulls": 0},
        {"name": "amount", "type": "float64", "nulls": 1},
    ]
    assert evaluate(f"{table['read_with']}.zip.tolist()[-2:]") == ["01234", "99999"]


def test_a_large_file_keeps_its_odd_rows_and_gets_advice_that_works(evaluate):
    content = "'a,b\\n' + 'some words,1\\n' * 700_000 + 'x,2,3\\nTotal,5\\n'"
    [table] = evaluate(f"examine('a.zip', zipped({{'a.csv': {content}}}))")["tables"]
    assert (table["rows"], len(table["columns"])) == (700_002, 3)
    assert "`df.drop(index=[700001])`" in table["text"] and "chunksize" in table["text"]
    in_chunks = table["read_with"].replace("compression=", "chunksize=10**5, compression=")
    assert evaluate(f"sum(map(len, {in_chunks}))") == 700_002


def test_the_last_lines_of_large_json_count(evaluate):
    line = json.dumps({"n": 1, "is_new": True, "text": "x" * 4000}) + "\n"
    last = json.dumps({"n": 0.5, "is_new": None, "late": "y"})
    content = f"{line!r} * 2200 + {last!r}"
    [table] = evaluate(f"examine('a.jsonl', {content})['tables']")
    assert [tuple(column.values()) for column in table["columns"][:2]] == [
        ("n", "float64", 0),
        ("is_new", "object", 1),
    ]
    assert table["rows"] == 2201 and "chunksize" in table["text"]


def test_the_api_describes_a_file_or_says_why_not(daemon, session, evaluate):
    def get(name, content):
        session.put(name, content)
        return daemon.http.get(f"/api/v1/sessions/{session.id}/descriptions/{name}")

    description = get("a.csv", b"n,note\n1,\x1b[31mred\n").json()
    assert description["tables"][0]["read_with"] == "pd.read_csv('/home/user/a.csv')"
    assert "\x1b" not in description["text"]
    for content, cause in [
        (b"", "empty"),
        (b'[{"a": 1},\n{"a" 2}]', "line 2"),
        (b"SQLite format 3\0\x10\0" + bytes(5000), "cut short"),
        (b"GIF89a\1\0\1\0" + bytes(30), "GIF image"),
        (bytes.fromhex(evaluate("pdf([['a']], encrypt='secret').hex()")), "password"),
        (b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "password"),
    ]:
        reply = get("bad", content)
        assert reply.status_code == 400
        assert cause in reply.json()["error"]["message"]
    listing = daemon.http.get(f"/api/v1/sessions/{session.id}/packages").json()
    assert listing["python"].startswith("3.13.")
    assert {"pandas", "duckdb", "odfpy"} <= set(listing["packages"])


def test_a_folder_is_listed_from_its_top(small):
    small.run(
        "!mkdir -p in/deep; echo 1 >in/z.csv; touch in/.hidden; ln -s /etc in/link\n"
        "for n in range(300): open(f'in/deep/{n}', 'w').close()"
    )
    found = small.http.get(f"{small.url}/descriptions/in").json()
    assert (found["format"], found["tables"]) == ("folder", [])
    entries = found["text"].splitlines()[1:-1]
    assert entries[-2:] == ["/home/user/in/link/", "/home/user/in/z.csv (2 bytes)"]
    assert len(entries) == 200 and ".hidden" not in found["text"]
    assert found["notes"] == ["Only 200 entries are listed."]


def test_the_libraries_that_models_reach_for_work(session):
    execution = session.run(
        "import polars, pptx, xgboost\npptx.Presentation().save('a.pptx')\n"
        "x = polars.DataFrame({'x': range(40)})\n"
        "print(xgboost.XGBClassifier().fit(x, x['x'] > 19).predict(x).sum())"
    )
    assert (execution["stdout"], execution["error"]) == ("20\n", None)
