"""The image's drivers, through services, against real database servers."""

import databases
import pytest
from databases import NAME, PASSWORD, USER
from harness import Daemon
from world import ADDRESS, reaching

CONNECT = f"""
import os, pandas as pd, sqlalchemy
def url(scheme, service, password={PASSWORD!r}):
    return f"{{scheme}}://{USER}:{{password}}@{{os.environ['PADDOCK_SERVICE_' + service]}}/{NAME}"
"""
TOTALS = "SELECT region, sum(amount) AS total FROM sales GROUP BY region ORDER BY region"


@pytest.fixture(scope="module")
def session(world, tmp_path_factory):
    certificate = world.certificate("db.example.com")
    with databases.postgres(certificate) as postgres, databases.mariadb() as mariadb:
        services = {
            "postgres": {"address": f"db.example.com:{postgres}"},
            "maria": {"address": f"{ADDRESS}:{mariadb}"},
        }
        daemon = Daemon(tmp_path_factory.mktemp("daemon"), {"p": reaching(services=services)})
        try:
            opened = world.open(daemon.start())
            opened.printed(CONNECT)
            yield opened
        finally:
            daemon.close()


@pytest.mark.parametrize(
    ("scheme", "service"),
    [
        ("postgresql", "POSTGRES"),
        ("postgresql+psycopg2", "POSTGRES"),
        ("mysql", "MARIA"),
        ("mysql+pymysql", "MARIA"),
        ("mariadb", "MARIA"),
    ],
)
def test_pandas_reads_and_writes(session, scheme, service):
    read = f"totals = pd.read_sql({TOTALS!r}, url({scheme!r}, {service!r}))"
    assert session.printed(f"{read}; print(*totals.region, *totals.total.astype(int))") == (
        "north south west 200 45 310"
    )
    session.printed(f"""
engine = sqlalchemy.create_engine(url({scheme!r}, {service!r}))
rows = pd.DataFrame({{"n": range(5000), "text": "x" * 200}})
rows.to_sql("copied", engine, index=False, if_exists="replace")
assert pd.read_sql("SELECT * FROM copied ORDER BY n", engine).equals(rows)
""")


@pytest.mark.parametrize("scheme", ["postgresql", "postgresql+psycopg2"])
@pytest.mark.parametrize(
    ("options", "is_encrypted"),
    [
        ("sslmode=disable", "False"),
        ("sslmode=require", "True"),
        ("sslmode=verify-full&sslrootcert=ca.pem&host=db.example.com&hostaddr=127.0.0.1", "True"),
    ],
)
def test_tls_to_postgres(session, scheme, options, is_encrypted):
    query = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    code = f"print(pd.read_sql({query!r}, url({scheme!r}, 'POSTGRES') + '?{options}').ssl[0])"
    assert session.printed(code) == is_encrypted


def test_a_wrong_password_is_the_servers_own_error(session):
    said = session.run("pd.read_sql('SELECT 1', url('postgresql', 'POSTGRES', 'wrong'))")["error"]
    assert "password authentication failed" in said["value"]


@pytest.mark.parametrize("scheme", ["postgresql", "postgresql+psycopg2", "mysql"])
@pytest.mark.parametrize("host", ["db.example.com", "127.0.0.1"])
def test_the_wrong_address_points_to_the_services(session, scheme, host):
    said = session.run(f"pd.read_sql('SELECT 1', '{scheme}://{USER}@{host}/{NAME}')")["error"]
    assert "$PADDOCK_SERVICE_POSTGRES" in said["value"]
