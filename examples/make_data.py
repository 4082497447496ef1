"""Writes the sample files in data/: two years of an invented bicycle shop. The seed is fixed."""

import csv
import math
import random
from datetime import date, timedelta
from pathlib import Path

FOLDER = Path(__file__).parent / "data"
FIRST_DAY, DAYS = date(2024, 1, 1), 731

# Orders a day at the start, and the growth a year.
REGIONS = {"North": (0.9, 0.05), "South": (0.7, 0.45), "East": (0.8, -0.12), "West": (0.5, 0.2)}
# Price, and share of the orders.
PRODUCTS = {
    "City bike": (640, 4),
    "Road bike": (1290, 2),
    "E-bike": (2150, 2),
    "Helmet": (58, 6),
    "Lights": (32, 5),
}


def write_sales(chance: random.Random) -> None:
    with (FOLDER / "sales.csv").open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["date", "region", "product", "units", "revenue", "rating"])
        for day in range(DAYS):
            season = 1 - 0.45 * math.cos(2 * math.pi * day / 365)
            for region, (orders, growth) in REGIONS.items():
                expected = orders * season * (1 + growth) ** (day / 365)
                for _ in range(int(expected + chance.random())):
                    [product] = chance.choices(list(PRODUCTS), [p[1] for p in PRODUCTS.values()])
                    units = chance.choice([1, 1, 1, 1, 2, 2, 3])
                    revenue = units * PRODUCTS[product][0] * chance.choice([1, 1, 1, 0.9, 0.85])
                    rating = chance.choice(["", "", 2, 3, 4, 4, 5, 5, 5])
                    when = FIRST_DAY + timedelta(day)
                    writer.writerow([when, region, product, units, f"{revenue:.2f}", rating])


def write_targets() -> None:
    """As a European spreadsheet saves it: a title, semicolons, decimal commas and a totals row."""
    targets = {"North": 285000.5, "South": 340000, "East": 230000, "West": 190500.25}
    with (FOLDER / "targets.csv").open("w", newline="", encoding="cp1252") as file:
        writer = csv.writer(file, delimiter=";")
        writer.writerows([["Revenue targets for 2025"], [], ["Region", "Store code", "Target (€)"]])
        for number, (region, target) in enumerate([*targets.items(), ("Total", 0)], 1):
            amount = f"{target or sum(targets.values()):_.2f}".replace(".", ",").replace("_", ".")
            writer.writerow([region, f"{number * 7:04}" if target else "", amount])


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    write_sales(random.Random(7))
    write_targets()
