"""Cells behave as a notebook's do, whatever they hold."""

import json

import pytest

TABLE = "application/vnd.paddock.table+json"


def value(execution):
    assert execution["error"] is None, execution["error"]
    return execution["results"][-1]["text/plain"]


def test_all_output_arrives_in_order_from_every_writer(session):
    assert session.run('print("a" * 400_000 + "END")')["stdout"] == "a" * 400_000 + "END\n"
    mixed = session.run(
        "import ctypes, os, sys\n"
        "print(1); ctypes.CDLL(None).puts(b'2'); os.system('echo 3')\n"
        "print(4, end=' ')\n"
        "!echo {2 + 3}\n"
        "sys.stdout.buffer.write(b'6'); print('oops', file=sys.stderr)"
    )
    assert (mixed["stdout"], mixed["stderr"]) == ("1\n2\n3\n4 5\n6", "oops\n")


def test_print_spells_values_as_pythons_own_does(session):
    code = (
        "class Both:\n"
        "    def __str__(self): return 'str'\n"
        "    def __format__(self, spec): return 'format'\n"
        "print(); print(Both()); print(Both(), None, b'a'); print(1, 2, sep='-', flush=True)\n"
        "import sys; sys.stdout.reconfigure(newline='\\r'); print()"
    )
    assert session.run(code)["stdout"] == "\nstr\nstr None b'a'\n1-2\n\r"


def test_a_write_that_signals_cut_short_goes_on(session):
    code = (
        "import signal; signal.signal(signal.SIGALRM, lambda *_: None)\n"
        "signal.setitimer(signal.ITIMER_REAL, 0.0001, 0.0001)\n"
        "print('a' * 1_000_000); signal.setitimer(signal.ITIMER_REAL, 0)"
    )
    assert session.run(code)["stdout"] == "a" * 1_000_000 + "\n"


def test_text_is_valid_however_it_was_written(session):
    split = (
        "import os, time\nfor byte in '東😀'.encode(): os.write(1, bytes([byte])); time.sleep(.01)"
    )
    assert session.run(split)["stdout"] == "東😀"
    assert session.run(r"os.write(1, b'a\xff\0b');")["stdout"] == "a\ufffd\0b"
    assert session.run(r"print('\ud800')")["stdout"] == "\\ud800\n"
    assert session.run(r"raise ValueError('\ud800\0')")["error"]["value"] == "?\0"


def test_lines_from_parallel_writers_stay_whole(session):
    execution = session.run(
        "from concurrent.futures import ProcessPoolExecutor\n"
        "def talk(n):\n    for _ in range(200): print('worker', n)\n"
        "with ProcessPoolExecutor(3) as pool: list(pool.map(talk, range(3)))"
    )
    assert sorted(execution["stdout"].splitlines()) == [f"worker {n // 200}" for n in range(600)]


def test_errors_show_only_the_users_code(session):
    syntax = session.run("y = 1\nx = (1 +")["error"]
    assert syntax["name"] == "SyntaxError"
    assert syntax["traceback"].startswith('  File "<cell 1>", line 2\n    x = (1 +\n')
    session.run("import pandas as pd\ndef pick(frame):\n    return frame['missing']")
    error = session.run("pick(pd.DataFrame())")["error"]
    frames = [line for line in error["traceback"].splitlines() if line.startswith("  File")]
    assert frames == [
        '  File "<cell 3>", line 1, in <module>',
        '  File "<cell 2>", line 3, in pick',
    ]
    assert "\\u001b" not in json.dumps(session.run(r"assert 0, '\x1b[31mred'"))


# A cell, its error's name, and part of that error's value.
FAILURES = [
    ('input("City? ")', "EOFError", "Nobody can type"),
    ("import getpass; getpass.getpass()", "EOFError", "Nobody can type"),
    ("import sys; sys.exit(2)", "SystemExit", "2"),
    ("import geopandas", "ModuleNotFoundError", "no network"),
    ("import geopandas", "ModuleNotFoundError", "agentctl image build"),
    ("open('/etc/x', 'w')", "OSError", "Only /home/user, /workspace, /mnt/data and /tmp"),
    ("def f(): f()\nf()", "RecursionError", "recursion"),
    ("raise ValueError('é' * 10**6)", "ValueError", "characters left out"),
    ("class E(Exception):\n    def __str__(self): 1 / 0\nraise E", "E", "str() failed"),
    ("raise ExceptionGroup('both', [KeyError(1), OSError()])", "ExceptionGroup", "both"),
    ("raise GeneratorExit", "GeneratorExit", ""),
    ("x = 1\0", "SyntaxError", "null bytes"),
    ("class R:\n    def __repr__(self): raise KeyError('no repr')\nR()", "KeyError", "no repr"),
    ("open('bad.py', 'w').write('1 / 0')\n%run bad.py", "ZeroDivisionError", "by zero"),
    ("%nothing", "UsageError", "not found"),
]


def test_a_session_outlives_every_kind_of_error(session):
    quitting = session.run('n = 1; print("no rows"); exit(); n = 2')
    assert (quitting["status"], quitting["stdout"]) == ("ok", "no rows\n")
    for code, name, words in FAILURES:
        execution = session.run(code)
        assert (execution["status"], execution["error"]["name"]) == ("error", name), code
        assert words in execution["error"]["value"], code
    assert value(session.run("n")) == "1"


# A cell and its last value. They run in order, in one session.
ORDINARY = [
    ("import asyncio; asyncio.run(asyncio.sleep(0, 7))", "7"),
    ("await asyncio.sleep(0, 7)", "7"),
    ("await asyncio.sleep(0, 1) + asyncio.run(asyncio.sleep(0, 2))", "3"),
    ("asyncio.get_event_loop().run_until_complete(asyncio.sleep(0, 4))", "4"),
    ("task = asyncio.create_task(asyncio.sleep(0, 5)); 0", "0"),
    ("await task", "5"),
    ("_ + 1", "6"),
    (
        "import multiprocessing as mp\ndef square(n): return n * n\nmp.Pool(2).map(square, [3])",
        "[9]",
    ),
    ("with mp.get_context('spawn').Pool(1) as pool: done = pool.map(square, [4])\ndone", "[16]"),
    ("import os\nif pid := os.fork(): status = os.waitpid(pid, 0)[1]\npid and status", "0"),
    ("import inspect; inspect.getsource(square)", "'def square(n): return n * n\\n'"),
    ("import pickle\nclass Point: x = 2\npickle.loads(pickle.dumps(Point())).x", "2"),
    ("__name__, os.path.dirname(__file__)", "('__main__', '/home/user')"),
    ("import argparse; argparse.ArgumentParser().parse_args()", "Namespace()"),
    ("open('mine.py', 'w').write('v = 8'); import mine; mine.v", "8"),
    ("    1 + 1", "2"),
    ("%matplotlib inline\nlines = !echo a; echo b\nlist(lines)", "['a', 'b']"),
    ("%%time\n6 * 7", "42"),
    ("%%capture seen\nprint('hidden')", None),
    ("seen.stdout", "'hidden\\n'"),
    ("1;  # silent", None),
    ("import sys; sys.stdout.close(); os.close(2)", None),
    ("sys.stdout.write('ok') + os.write(2, b'!')", "3"),
    ("import io; sys.stdin = io.StringIO('Rome\\n'); input()", "'Rome'"),
]


def test_whatever_works_in_a_script_or_a_notebook_works(session):
    for code, expected in ORDINARY:
        execution = session.run(code)
        assert execution["error"] is None, code
        texts = [bundle["text/plain"] for bundle in execution["results"]]
        assert texts == ([expected] if expected else []), code


def test_the_data_stack_loads_and_sees_the_policys_cpus(session):
    execution = session.run(
        "import bs4, docx, duckdb, jinja2, joblib, lxml, odf, openpyxl, os, pyarrow, pypdf\n"
        "import seaborn\n"
        "import sklearn.cluster, statsmodels.api, tabulate, threadpoolctl, xlrd, xlsxwriter\n"
        "{os.cpu_count(), joblib.cpu_count(), pyarrow.cpu_count(),\n"
        " duckdb.sql(\"select current_setting('threads')\").fetchall()[0][0],\n"
        " *(pool['num_threads'] for pool in threadpoolctl.threadpool_info())}"
    )
    assert (value(execution), execution["stderr"]) == ("{1}", "")


def test_results_are_mime_bundles_in_order(session):
    results = session.run(
        "from IPython.display import HTML, JSON, SVG, Image, Latex, Markdown\n"
        "import PIL.Image\n"
        "picture = PIL.Image.new('RGB', (4, 4)); picture.save('a.jpg'); picture.show()\n"
        "display(HTML('<b>a</b>'), Markdown('*a*'), Latex('$a$'), SVG('<svg/>'), Image('a.jpg'))\n"
        "JSON({'nan': float('nan'), 'huge': 10**30})"
    )["results"]
    assert [set(bundle) - {"text/plain"} for bundle in results] == [
        {"image/png"},
        {"text/html"},
        {"text/markdown"},
        {"text/latex"},
        {"image/svg+xml"},
        {"image/jpeg"},
        {"application/json"},
    ]
    assert results[-1]["application/json"] == {"nan": None, "huge": str(10**30)}


def test_a_dataframe_comes_with_its_data(session):
    [bundle] = session.run(
        "import pandas as pd\n"
        "pd.DataFrame({'k': ['a', 'b'], 'v': [0.1, None], 't': pd.Timestamp('2024-01-02')})"
        ".set_index('k')"
    )["results"]
    assert "<table" in bundle["text/html"]
    assert bundle[TABLE] == {
        "columns": ["k", "v", "t"],
        "data": {"k": ["a", "b"], "v": [0.1, None], "t": ["2024-01-02T00:00:00"] * 2},
        "rows": 2,
        "truncated": False,
    }
    ratios = session.run("\ufeffpd.DataFrame({'r': [1, -1, 0]}) / 0\r\n")["results"][0][TABLE]
    assert ratios["data"] == {"r": ["inf", "-inf", None]}
    long = session.run("pd.DataFrame({'n': range(5000)})")["results"][0][TABLE]
    assert (long["rows"], len(long["data"]["n"]), long["truncated"]) == (5000, 1000, True)


def test_an_oversized_result_becomes_a_file(session):
    execution = session.run("from IPython.display import HTML; HTML('x' * (17 << 20))")
    [bundle], [path] = execution["results"], execution["files"]
    assert set(bundle) == {"text/plain"}
    assert path in bundle["text/plain"]
    assert value(session.run(f"open({path!r}).read() == 'x' * (17 << 20)")) == "True"


@pytest.mark.parametrize(
    ("code", "refused"),
    [
        (
            "import datetime, os.path\nfrom os import path\ndatetime.datetime.strptime('1', '%d')",
            None,
        ),
        ("import json, importlib; importlib.import_module('json.decoder')", None),
        ("from os import system", "os"),
        ("exec('import socket', {})", "socket"),
        ("__import__('jsonx')", "jsonx"),
        ("import importlib; importlib.import_module('sys')", "sys"),
    ],
)
def test_allowed_imports_checks_the_users_imports_only(daemon, code, refused):
    allowed = ["datetime", "importlib", "json", "os.path"]
    error = daemon.http.post("/api/v1/run", json={"code": code, "allowed_imports": allowed}).json()[
        "error"
    ]
    if refused:
        assert (
            error["value"]
            == f"Importing {refused!r} is not allowed here. Allowed imports: {', '.join(allowed)}."
        )
    else:
        assert error is None
