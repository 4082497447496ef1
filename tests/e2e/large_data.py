"""Too slow for every run, so only scripts/test-large-data collects it."""

import time

from harness import DEFAULT_IMAGE, IMAGE, ROOT

ROWS, BLOCKS = 300_000, 100


def test_a_3_gb_csv_is_uploaded_and_grouped_in_1_gib_of_memory(start_daemon):
    example = (ROOT / "examples/policies/big-data.yaml").read_text()
    session = start_daemon({"big-data": example.replace(DEFAULT_IMAGE, IMAGE)}).open()
    session.http.timeout = None
    assert session.describe()["limits"]["memory_bytes"] == 1 << 30
    block = "".join(f"##-{n:087d},r{n % 10},{10000 + n % 7}\n" for n in range(ROWS)).encode()

    def blocks():
        yield b"customer,region,amount\n"
        for n in range(BLOCKS):
            yield block.replace(b"##", b"%02d" % (n // 2))

    began = time.monotonic()
    assert session.put("sales.csv", blocks())["size"] > 3 * 10**9
    uploaded = time.monotonic()
    session.printed("import duckdb, numpy, pandas; held = numpy.ones(100 << 17)")
    by_region = "SELECT region, sum(amount) AS total FROM 'sales.csv' GROUP BY region"
    total = BLOCKS * sum(10000 + n % 7 for n in range(ROWS))
    assert session.printed(f"print(int(duckdb.sql({by_region!r}).df().total.sum()))") == str(total)
    grouped = time.monotonic()
    # These groups alone are larger than the memory.
    by_customer = (
        "SELECT count(*), min(n), max(n) FROM "
        "(SELECT count(*) AS n FROM 'sales.csv' GROUP BY customer)"
    )
    found = session.printed(f"print(duckdb.sql({by_customer!r}).fetchall())")
    assert found == str([(ROWS * BLOCKS // 2, 2, 2)])
    print(
        f"upload {uploaded - began:.0f} s, 10 groups {grouped - uploaded:.0f} s, "
        f"15 million groups {time.monotonic() - grouped:.0f} s"
    )
