"""agentctl run --upload examples/data/sales.csv examples/analysis.py"""

import matplotlib.pyplot as plt
import pandas as pd

sales = pd.read_csv("data/sales.csv", parse_dates=["date"])
print(f"{len(sales):,} orders from {sales.date.min():%Y-%m-%d} to {sales.date.max():%Y-%m-%d}\n")

revenue = sales.assign(year=sales.date.dt.year).pivot_table("revenue", "region", "year", "sum")
growth = (revenue[2025] / revenue[2024] - 1).sort_values(ascending=False)
revenue = revenue.loc[growth.index]
print(revenue.round().astype(int).assign(growth=growth.map("{:+.1%}".format)))
print(f"\n{growth.index[0]} grew most, by {growth.iloc[0]:.1%}.")

axes = (revenue / 1000).plot.bar(figsize=(10, 6), rot=0, color=["#a9c5bd", "#1f6f5c"])
axes.set(title="Revenue by region", xlabel="Region", ylabel="Revenue (thousand €)")
axes.legend(title="Year", frameon=False)
axes.spines[["top", "right"]].set_visible(False)
plt.show()
