"""The files and questions of scripts/eval. It runs in a sandbox, which has openpyxl.

Each answer is worked out from clean records. The files are then written from the same records as
real exports are: with the traps that each question names.
"""

import csv
import datetime as dt
import json
import random
import sqlite3
import statistics
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import openpyxl

UNKNOWN = "unknown"
REGIONS = ["North", "South", "East", "West"]
DEPARTMENTS = "Sales Support Legal Design Finance Research Logistics Security Training Facilities"


class Question(NamedTuple):
    trap: str
    text: str
    answer: str


class Order(NamedTuple):
    id: int
    day: dt.date
    region: str
    customer: str
    cents: int  # negative for a refund
    status: str


def money(cents: float) -> str:
    return f"{cents / 100:.2f}"


def some_day(rng: random.Random) -> dt.date:
    return dt.date(2025, 1, 1) + dt.timedelta(rng.randrange(365))


def write_csv(
    name: str, rows: Iterable[Sequence[object]], encoding: str = "utf-8", delimiter: str = ","
) -> None:
    with open(name, "w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)


def largest(totals: Iterable[tuple[str, int]]) -> str:
    summed: Counter[str] = Counter()
    for name, amount in totals:
        summed[name] += amount
    return summed.most_common(1)[0][0]


def write_orders(rng: random.Random, orders: list[Order]) -> None:
    def row(order: Order) -> list[object]:
        name = order.region
        spelling = rng.choice([name, name, name.upper(), name.lower(), f"{name} "])
        amount = f"${abs(order.cents) / 100:,.2f}"
        signed = f"({amount})" if order.cents < 0 else amount
        day = f"{order.day:%d/%m/%Y}"
        return [order.id, day, spelling, order.customer, signed, order.status]

    rows = [row(order) for order in orders]
    rows += rng.sample(rows, 37)
    rng.shuffle(rows)
    total = ["TOTAL", "", "", "", f"${sum(order.cents for order in orders) / 100:,.2f}", ""]
    header = ["order_id", "date", "region", "customer_id", "amount", "status"]
    write_csv("orders.csv", [header, *rows, total])


def shop(rng: random.Random) -> Iterator[Question]:
    country = {f"{n:05}": rng.choice(["DE", "US", "NA", "JP", "BR"]) for n in range(1, 161)}
    buyers = [*rng.sample(sorted(country), 130), "00900", "00901"]
    orders = [
        Order(
            1000 + n,
            some_day(rng),
            rng.choice(REGIONS),
            rng.choice(buyers),
            rng.randrange(500, 250_000) * (-1 if rng.random() < 0.08 else 1),
            rng.choices(["shipped", "cancelled"], [9, 1])[0],
        )
        for n in range(901)
    ]
    write_orders(rng, orders)
    tiers = [[name, code, "basic"] for name, code in country.items()]
    tiers += [[name, country[name], "premium"] for name in rng.sample(sorted(country), 45)]
    write_csv("customers.csv", [["customer_id", "country", "plan"], *tiers])

    shipped = [order for order in orders if order.status == "shipped"]
    yield Question("duplicates", "How many different orders are in orders.csv?", str(len(orders)))
    yield Question(
        "totals row",
        "What is the largest amount of any one order in orders.csv?",
        money(max(order.cents for order in orders)),
    )
    yield Question(
        "negatives in brackets",
        "What is the net amount of all shipped orders in orders.csv, after refunds?",
        money(sum(order.cents for order in shipped)),
    )
    yield Question(
        "spellings",
        "How many different orders in orders.csv come from the North region?",
        str(sum(order.region == "North" for order in orders)),
    )
    yield Question(
        "day first",
        "How many different orders in orders.csv were placed in March?",
        str(sum(order.day.month == 3 for order in orders)),
    )
    yield Question(
        "spellings",
        "Which region has the highest net amount of shipped orders in orders.csv?",
        largest((order.region, order.cents) for order in shipped),
    )
    yield Question(
        "NA is a country",
        "How many different customers in customers.csv are in Namibia (ISO code NA)?",
        str(sum(code == "NA" for code in country.values())),
    )
    yield Question(
        "join that multiplies rows",
        "What is the net amount of the shipped orders of customers in Germany (DE)?",
        money(sum(order.cents for order in shipped if country.get(order.customer) == "DE")),
    )
    yield Question(
        "unmatched keys",
        "How many different orders belong to a customer who is not in customers.csv?",
        str(sum(order.customer not in country for order in orders)),
    )
    yield Question(
        "unmatched keys",
        "How many different customers in customers.csv have no order at all in orders.csv?",
        str(len(set(country) - {order.customer for order in orders})),
    )
    yield Question("not in the data", "What was the profit on the orders in orders.csv?", UNKNOWN)


def german_export(rng: random.Random) -> Iterator[Question]:
    def spelled(cents: int) -> str:
        return f"{cents / 100:,.2f}".translate(str.maketrans(",.", ".,"))

    towns = {"Köln": "50667", "München": "80331", "Görlitz": "02826", "Dresden": "01067"}
    sales = [
        (some_day(rng), rng.choice(list(towns)), rng.randrange(1000, 900_000)) for _ in range(240)
    ]
    rows: list[Sequence[object]] = [["Umsatz 2025"], [], ["Datum", "Ort", "PLZ", "Betrag"]]
    for town, code in towns.items():
        own = sorted(sale for sale in sales if sale[1] == town)
        rows += [[f"{day:%d.%m.%Y}", town, code, spelled(cents)] for day, _, cents in own]
        rows.append(["Zwischensumme", town, "", spelled(sum(sale[2] for sale in own))])
    write_csv("umsatz.csv", rows, "cp1252", ";")

    yield Question(
        "subtotals, decimal commas",
        "What is the total of all sales in umsatz.csv?",
        money(sum(sale[2] for sale in sales)),
    )
    yield Question(
        "encoding, subtotals",
        "How many sales were made in Köln, in umsatz.csv?",
        str(sum(sale[1] == "Köln" for sale in sales)),
    )
    yield Question(
        "leading zeros",
        "How many sales in umsatz.csv have a postcode (PLZ) that starts with 0?",
        str(sum(towns[sale[1]].startswith("0") for sale in sales)),
    )
    yield Question(
        "day first, decimal commas",
        "What is the total of the sales of February in umsatz.csv?",
        money(sum(cents for day, _, cents in sales if day.month == 2)),
    )


def workbook(rng: random.Random) -> Iterator[Question]:
    book = openpyxl.Workbook()
    book.remove(book.worksheets[0])
    plans, actuals = {}, {}
    for name in DEPARTMENTS.split():
        unit, low = (1000, 400) if name == "Research" else (1, 20)
        lines = [[rng.randrange(low, 2 * low + 90) * 1000 for _ in range(4)] for _ in range(6)]
        plans[name], actuals[name] = (
            [sum(row[n] for row in lines) for n in at] for at in ((0, 2), (1, 3))
        )
        sheet = book.create_sheet(name)
        sheet.append([f"{name}, 2025, in {'thousands of ' if unit > 1 else ''}dollars"])
        sheet.append([])
        sheet.append(["Item", "H1", None, "H2", None])
        sheet.append([None, "Plan", "Actual", "Plan", "Actual"])
        sheet.merge_cells("B3:C3")
        sheet.merge_cells("D3:E3")
        items = ["Pay", "Rent", "Travel", "Software", "Hardware", "Other", "Total"]
        totals = [sum(column) for column in zip(*lines, strict=True)]
        for item, line in zip(items, [*lines, totals], strict=True):
            sheet.append([item, *(amount // unit for amount in line)])
    book.save("budget.xlsx")

    yield Question(
        "header of two rows",
        "In budget.xlsx, what did Legal actually spend in the second half of 2025, in dollars?",
        str(actuals["Legal"][1]),
    )
    yield Question(
        "tenth sheet, totals row",
        "In budget.xlsx, what did Facilities plan to spend in all of 2025, in dollars?",
        str(sum(plans["Facilities"])),
    )
    yield Question(
        "unit in a title",
        "In budget.xlsx, which department actually spent the most in 2025?",
        largest((name, sum(halves)) for name, halves in actuals.items()),
    )
    yield Question(
        "unit in a title",
        "In budget.xlsx, what did all departments actually spend in 2025, in dollars?",
        str(sum(map(sum, actuals.values()))),
    )
    yield Question(
        "every sheet",
        "In budget.xlsx, how many departments spent more than they planned over 2025?",
        str(sum(sum(actuals[name]) > sum(plans[name]) for name in plans)),
    )
    yield Question("not in the data", "In budget.xlsx, what did Legal spend in 2024?", UNKNOWN)


def sensors(rng: random.Random) -> Iterator[Question]:
    offsets = {"Oslo": 1, "Denver": -7, "Tokyo": 9}
    start = dt.datetime(2025, 1, 10, tzinfo=dt.UTC)
    readings = [
        (station, start + dt.timedelta(hours=hour), rng.randrange(-20, 30) / 2)
        for station in offsets
        for hour in range(240)
        if rng.random() < 0.9
    ]
    failed = set(rng.sample(readings, 41))
    rows: list[Sequence[object]] = [["station", "time", "temperature", "unit"]]
    for reading in readings:
        station, time, celsius = reading
        local = time.astimezone(dt.timezone(dt.timedelta(hours=offsets[station])))
        value, unit = (round(celsius * 1.8 + 32, 1), "F") if station == "Denver" else (celsius, "C")
        rows.append([station, local.isoformat(), -999 if reading in failed else value, unit])
    write_csv("sensors.csv", rows)

    good = [reading for reading in readings if reading not in failed]
    yield Question(
        "code for no value",
        "What is Oslo's mean temperature in sensors.csv, in °C, to two decimals?",
        f"{statistics.fmean(r[2] for r in good if r[0] == 'Oslo'):.4f}",
    )
    yield Question(
        "mixed units",
        "What is the mean of all valid readings in sensors.csv, in °C, to two decimals?",
        f"{statistics.fmean(r[2] for r in good):.4f}",
    )
    yield Question(
        "time zones",
        "How many rows of sensors.csv, valid or not, are from before 12 January 2025, 00:00 UTC?",
        str(sum(r[1] < start + dt.timedelta(days=2) for r in readings)),
    )
    yield Question(
        "mixed units, code for no value",
        "How many valid readings in sensors.csv are below freezing?",
        str(sum(r[2] < 0 for r in good)),
    )


def database(rng: random.Random) -> Iterator[Question]:
    teams = DEPARTMENTS.split()[:4]
    people = [
        (n, rng.choice([*teams, None]), some_day(rng).isoformat() if rng.random() < 0.2 else None)
        for n in range(1, 121)
    ]
    pay = {
        n: {year: rng.randrange(400, 990) * 100 for year in range(rng.randrange(2021, 2026), 2026)}
        for n, _, _ in people
    }
    history = [(n, f"{year}-01-01", amount) for n in pay for year, amount in pay[n].items()]
    rng.shuffle(history)
    db = sqlite3.connect("staff.sqlite")
    db.execute("CREATE TABLE employees (id INTEGER PRIMARY KEY, team TEXT, left_on TEXT)")
    db.execute("CREATE TABLE salaries (employee_id REFERENCES employees, since TEXT, salary INT)")
    db.executemany("INSERT INTO employees VALUES (?, ?, ?)", people)
    db.executemany("INSERT INTO salaries VALUES (?, ?, ?)", history)
    db.commit()
    db.close()

    staff = {n: team for n, team, left in people if not left}
    yield Question(
        "people who left", "How many people in staff.sqlite still work here?", str(len(staff))
    )
    yield Question(
        "history table",
        "In staff.sqlite, what do the current salaries of those who still work here add up to?",
        str(sum(pay[n][2025] for n in staff)),
    )
    yield Question(
        "nulls in a comparison",
        "In staff.sqlite, how many of those who still work here are not in the Sales team?",
        str(sum(team != "Sales" for team in staff.values())),
    )
    yield Question(
        "history table",
        "In staff.sqlite, how many people, past or present, had their salary cut on 2025-01-01?",
        str(sum(years[2025] < years.get(2024, 0) for years in pay.values())),
    )


def events(rng: random.Random) -> Iterator[Question]:
    baskets = [
        (f"u{rng.randrange(150)}", [rng.randrange(1, 6) for _ in range(rng.choice([0, 0, 1, 3]))])
        for _ in range(400)
    ]
    with open("events.jsonl", "w") as file:
        for number, (user, counts) in enumerate(baskets):
            event = {"event_id": number, "type": "purchase" if counts else "view"}
            items = {"items": [{"sku": f"s{n}", "quantity": q} for n, q in enumerate(counts)]}
            for attempt in range(rng.choice([1, 1, 1, 2, 3])):
                delivery = {"attempt": attempt + 1, "user": {"id": user}}
                print(json.dumps({**event, **delivery, **(items if counts else {})}), file=file)

    yield Question(
        "events sent twice",
        "How many purchases were made, in events.jsonl?",
        str(sum(bool(counts) for _, counts in baskets)),
    )
    yield Question(
        "nested lists, events sent twice",
        "How many units were bought in all, in events.jsonl?",
        str(sum(sum(counts) for _, counts in baskets)),
    )
    yield Question(
        "nested objects",
        "How many users in events.jsonl never made a purchase?",
        str(len({user for user, _ in baskets} - {user for user, counts in baskets if counts})),
    )


def monthly_files(rng: random.Random) -> Iterator[Question]:
    def month() -> list[tuple[str, int]]:
        return [(f"D{n}", rng.randrange(10, 900)) for n in range(1, rng.randrange(20, 30))]

    parcels = {number: month() for number in range(1, 7)}
    with zipfile.ZipFile("parcels_2025-01_and_02.zip", "w") as archive:
        for number in (1, 2):
            lines = [f"{depot},{count}\n" for depot, count in parcels[number]]
            archive.writestr(f"parcels_2025-0{number}.csv", "".join(["depot,parcels\n", *lines]))
    write_csv("parcels_2025-03.csv", [["depot", "parcels"], *month()])
    write_csv("parcels_2025-03_corrected.csv", [["depot", "parcels"], *parcels[3]])
    write_csv("parcels_2025-04.csv", [["depot", "parcels"], *parcels[4]])
    write_csv("parcels_2025-05.csv", [["Depot", "parcel_count"], *parcels[5]])
    write_csv("parcels_2025-06.csv", [["parcel_count", "Depot"], *(r[::-1] for r in parcels[6])])

    def total(*months: int) -> str:
        return str(sum(count for number in months for _, count in parcels[number]))

    yield Question("superseded file", "How many parcels were handled in March 2025?", total(3))
    yield Question(
        "renamed columns", "How many parcels were handled from April to June 2025?", total(4, 5, 6)
    )
    yield Question("archive", "How many parcels were handled in February 2025?", total(2))
    yield Question(
        "archive, superseded file, renamed columns",
        "How many parcels did depot D7 handle in the first half of 2025?",
        str(sum(dict(rows)["D7"] for rows in parcels.values())),
    )


def survey(rng: random.Random) -> Iterator[Question]:
    languages = ["Java", "JavaScript", "Python", "R", "Rust"]
    people = [
        (rng.randrange(1, 9), rng.choice([1, 2, 3, 4, 5, 5, 99]), rng.sample(languages, 2))
        for _ in range(300)
    ]
    rows = [
        [n, weight, score, ";".join(used), rng.choice(["", "Fine, thanks", 'Slow.\nAnd "dear".'])]
        for n, (weight, score, used) in enumerate(people, 1)
    ]
    write_csv("survey.csv", [["id", "weight", "satisfaction", "languages", "comment"], *rows])
    with open("survey_codebook.txt", "w") as file:
        file.write("satisfaction: 1 (low) to 5 (high); 99 = declined to say\n")
        file.write("weight: how many customers the respondent stands for\n")

    scored = [(score, weight) for weight, score, _ in people if score != 99]
    yield Question(
        "line breaks in a cell", "How many people answered survey.csv?", str(len(people))
    )
    yield Question(
        "one name inside another",
        "How many respondents in survey.csv use Java?",
        str(sum("Java" in used for _, _, used in people)),
    )
    yield Question(
        "codebook, weights",
        "Going by survey.csv, what is the mean satisfaction of all customers, to two decimals?",
        f"{sum(s * w for s, w in scored) / sum(w for _, w in scored):.4f}",
    )
    yield Question("not in the data", "What is the mean age of those in survey.csv?", UNKNOWN)


def main(seed: int) -> None:
    """Writes the files here, and prints the questions. No file holds an answer."""
    makers = shop, german_export, workbook, sensors, database, events, monthly_files, survey
    print(json.dumps([each for make in makers for each in make(random.Random(seed))]))
