"""A cell finds what it would on a new Python, or an error that says what to do."""

import pytest

EPOCH = "import datetime; print(datetime.datetime.fromtimestamp(0))"


def test_the_data_folder_exists_from_the_start(small):
    assert small.run("open('/home/user/data/out.csv', 'w').close()")["status"] == "ok"


def test_variables_that_can_be_applied_late(daemon, sandbox):
    env = {"TZ": "Asia/Tokyo", "LANG": "de_DE.UTF-8", "TMPDIR": "/dev/shm"}
    with daemon.open(env=env) as session:
        assert session.printed(EPOCH) == "1970-01-01 09:00:00"
        code = "import locale, tempfile; print(locale.getlocale()[0], tempfile.gettempdir())"
        assert session.printed(code) == "de_DE /dev/shm"
    assert sandbox.run_code(EPOCH, envs=env).logs.stdout == ["1970-01-01 09:00:00\n"]
    assert sandbox.run_code(EPOCH).logs.stdout == ["1970-01-01 00:00:00\n"]


def test_variables_that_python_reads_as_it_starts(daemon):
    env = {"PYTHONHASHSEED": "0", "PYTHONPATH": "/home/user/lib", "MPLBACKEND": "svg"}
    code = (
        "import matplotlib, ours, sys\n"
        "print(ours.x, sys.flags.hash_randomization, matplotlib.get_backend())"
    )
    with daemon.open(env=env) as session:
        session.run("1")
        session.put("lib/ours.py", b"x = 7")
        assert session.printed(code) == "7 0 svg"
        session.run("import os; os._exit(1)")
        assert session.printed(code) == "7 0 svg"


def test_common_locales(small):
    code = (
        "import locale\n"
        "for name in ['en_US.UTF-8', 'de_DE', 'en_IN.utf8', 'ja_JP.UTF-8']:\n"
        "    locale.setlocale(locale.LC_ALL, name); print(locale.currency(123456, grouping=True))"
    )
    assert small.printed(code).split("\n") == [
        "$123,456.00",
        "123.456,00 €",
        "₹1,23,456.00",
        "￥123,456",
    ]
    assert "locale -a" in small.run("locale.setlocale(locale.LC_ALL, 'xx_XX')")["error"]["value"]


SETUP = """
import asyncio, duckdb, sqlite3, urllib.request, matplotlib.pyplot as plt, numpy as np, pandas as pd
s = pd.Series([1.0, None], index=['a', 'b'])
df = pd.DataFrame({'k': ['x', 'y'], 'n': [1, 2]})
df.to_sql('name', sqlite3.connect('x.sqlite')); df.to_excel('x.xlsx')
for setting in 'custom_extension_repository', 'autoinstall_extension_repository':
    duckdb.sql(f"SET {setting} = 'http://127.0.0.1:9'")
"""


@pytest.fixture(scope="module")
def analyst(daemon):
    with daemon.open() as session:
        session.printed(SETUP)
        yield session


@pytest.mark.parametrize(
    ("old", "advice", "new"),
    [
        ("s.fillna(method='ffill')", ".ffill()", "s.ffill()"),
        ("plt.boxplot([1], labels=['a'])", "tick_labels=", "plt.boxplot([1], tick_labels=['a'])"),
        ("df.applymap(str)", ".map()", "df.map(str)"),
        ("df.append(df)", "pd.concat", "pd.concat([df, df])"),
        ("s[0]", ".iloc[]", "s.iloc[0]"),
        (
            "df.groupby('k').apply(lambda g: g['k'])",
            ".name",
            "df.groupby('k').apply(lambda g: g.name)",
        ),
        ("df.mean()", "numeric_only=True", "df.mean(numeric_only=True)"),
        ("pd.to_numeric(s, errors='ignore')", "'coerce'", "pd.to_numeric(s, errors='coerce')"),
        ("pd.read_json('[1]')", "io.StringIO", "import io; pd.read_json(io.StringIO('[1]'))"),
        ("np.trapz([1])", "np.trapezoid", "np.trapezoid([1])"),
        ("float(np.ones(1))", ".item()", "np.ones(1).item()"),
        ("plt.cm.get_cmap('jet')", "plt.get_cmap", "plt.get_cmap('jet')"),
        ("plt.style.use('seaborn-dark')", "seaborn-v0_8", "plt.style.use('seaborn-v0_8-dark')"),
        ("from scipy.integrate import simps", "simpson", "from scipy.integrate import simpson"),
        (
            "from sklearn import metrics; metrics.mean_squared_error([1], [1], squared=False)",
            "root_mean_squared_error",
            "metrics.root_mean_squared_error([1], [1])",
        ),
        (
            "duckdb.sql(\"ATTACH 'x.sqlite'\")",
            "pd.read_sql('SELECT * FROM name', sqlite3.connect(path))",
            "t = pd.read_sql('SELECT * FROM name', sqlite3.connect('x.sqlite'))\n"
            "duckdb.sql('FROM t')",
        ),
        (
            "duckdb.sql(\"FROM read_xlsx('x.xlsx')\")",
            "pd.read_excel",
            "t = pd.read_excel('x.xlsx'); duckdb.sql('FROM t')",
        ),
    ],
)
def test_an_error_names_what_works(analyst, old, advice, new):
    error = analyst.run(old)["error"]
    assert advice in error["value"] and advice in error["traceback"]
    analyst.printed(new)


@pytest.mark.parametrize(
    "code",
    [
        "urllib.request.urlopen('http://127.0.0.1:8000')",
        "await asyncio.open_connection('localhost', 8000)",
    ],
)
def test_localhost_is_the_sandbox_s_own(analyst, code):
    assert "localhost is the sandbox's own" in analyst.run(code)["error"]["value"]


def test_the_user_s_own_mistakes_get_no_advice(analyst):
    for code in ["def boxplot(): pass\nboxplot(labels=1)", "[].applymap", "{}[0]"]:
        assert "use " not in analyst.run(code)["error"]["value"]


def test_the_c_locale_still_writes_utf_8(daemon):
    with daemon.open(policy="small", env={"LC_ALL": "C"}) as session:
        session.printed("with open('a', 'w') as file: file.write('é')")
        assert session.get("a") == "é".encode()
