"""Measures Paddock and each baseline side by side, and prints medians, p95 and their ratio.

Run it on a quiet host. It takes about ten minutes on two cores.
"""

import argparse
import json
import math
import os
import statistics
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import direct
import hosts
import measures
import programs
import saving
import tunnels
from harness import Daemon
from rig import remove_labelled

MEASURES = [name for part in (measures, saving, tunnels, programs, hosts) for name in part.MEASURES]
# These need root. The test cluster would also disturb the other measures.
CHOICES = [*MEASURES, "cluster", "oci", *direct.MEASURES]
UNDRAWN = ("strangers", "readers", "unchanged", "asleep", "crowd", "thousands")
POLICIES = measures.POLICIES | saving.POLICIES


def summary(samples):
    p95 = sorted(samples)[math.ceil(len(samples) * 0.95) - 1]
    return {"median": statistics.median(samples), "p95": p95, "samples": len(samples)}


def judge(row):
    ours, theirs = summary(row.ours), summary(row.theirs)
    ratio = ours["median"] / theirs["median"]
    return {
        "work": row.work,
        "beside": row.beside,
        "unit": row.unit,
        "paddock": ours,
        "baseline": theirs,
        "ratio": ratio,
        "at_most": row.at_most,
        "at_least": row.at_least,
        "met": (row.at_least or 0) <= ratio <= (row.at_most or math.inf),
    }


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table_row(result):
    def cell(side):
        p95 = f" ({figure(side['p95'])})" if side["samples"] >= 10 else ""
        return f"{figure(side['median'])}{p95} {result['unit']}"

    target = f"≤ {result['at_most']}" if result["at_most"] else f"≥ {result['at_least']}"
    verdict = f"{target}, {'met' if result['met'] else '**missed**'}"
    verdict = verdict if result["at_most"] or result["at_least"] else "none"
    sides = [result["work"], cell(result["paddock"]), result["beside"], cell(result["baseline"])]
    return f"| {' | '.join(sides)} | {result['ratio']:.3g} | {verdict} |"


def is_drawn(result):
    """The rows about growth, bounds and other clients have no peer to stand beside."""
    return (
        (result["at_most"] or 0) < 10
        and result["beside"] != "its bound"
        and result["measure"] not in UNDRAWN
    )


def plot(results, path):
    from matplotlib.figure import Figure

    results = [result for result in results if is_drawn(result)]
    page = Figure(figsize=(10, 1.35 * math.ceil(len(results) / 2)), layout="constrained")
    page.get_layout_engine().set(w_pad=0.15, h_pad=0.12)
    panels = page.subplots(math.ceil(len(results) / 2), 2, squeeze=False).flat
    for axes, result in zip(panels, results, strict=False):
        values = [result["baseline"]["median"], result["paddock"]["median"]]
        bars = axes.barh([0, 1], values, color=["#b4b9bf", "#1f7a5a"])
        names = [result["beside"], "Paddock"]
        labels = [f"{figure(v)} {result['unit']}, {n}" for v, n in zip(values, names, strict=True)]
        axes.bar_label(bars, labels, padding=4, fontsize=8.5)
        title = result["work"] + (" (more is better)" if result["at_least"] else "")
        axes.set_title(title, loc="left", fontsize=9, weight="bold")
        axes.set_xlim(0, max(values) * 2.9)
    for axes in page.axes:
        axes.set_axis_off()
    page.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("measures", nargs="*", help=f"only these, of: {' '.join(CHOICES)}")
    parser.add_argument("--json", action="store_true", help="print JSON; the table goes to stderr")
    parser.add_argument("--plot", metavar="FILE", help="also draw the results as a PNG")
    options = parser.parse_args()
    if unknown := set(options.measures) - set(CHOICES):
        parser.error(f"there is no measure {unknown.pop()}; choose from {' '.join(CHOICES)}")

    named = options.measures or MEASURES
    chosen = [name for each in named for name in (direct.MEASURES if each == "oci" else [each])]
    label, results = f"paddock.bench.{os.getpid()}", []
    table = sys.stderr if options.json else sys.stdout
    print("| Work | Median (p95) | Beside | Median (p95) | Ratio | Target |", file=table)
    print("|---|--:|---|--:|--:|---|", file=table, flush=True)
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(Path(folder), POLICIES, args=["--overcommit", "1000"], snapshots=True)
        with closing(daemon):
            try:
                bench = direct.DirectBench(daemon.start(), label)
                for name in chosen:
                    for row in getattr(bench, name)():
                        results.append({"measure": name, **judge(row)})
                        print(table_row(results[-1]), file=table, flush=True)
            finally:
                remove_labelled(label)
    if options.json:
        print(json.dumps({"results": results}, indent=2))
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
