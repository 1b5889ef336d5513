"""Every command and every page of the station, on small, usual and ten times larger simulated inputs.

python benchmarks/commands.py [--sizes small usual large]

Each command runs as a process of its own, and again inside this one, which is what its public function costs a
program that has called it before. On the large inputs the two hardly differ, and only the first is run. Run it
after `coilsight demo`, so that most kernels are compiled, and with nothing else on the machine.
"""

import argparse
import contextlib
import io
import shlex
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.datasets import make_classification

from coilsight.cli.main import app
from coilsight.station.server import serve

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.browser import chromium

SEED = 2027
SIZES = {
    "small": {"metres": 1, "images": 12, "rows": 200, "coils": 50, "orders": 5, "photos": 10},
    "usual": {"metres": 5, "images": 40, "rows": 2000, "coils": 500, "orders": 20, "photos": 100},
    "large": {"metres": 50, "images": 400, "rows": 20_000, "coils": 5000, "orders": 200, "photos": 1000},
}
PLANT = "first/plant"
# Each run writes below `{to}`; later commands read what the first run wrote.
COMMANDS = {
    "--help": "--help",
    "simulate strip": "simulate strip -o {to}/strip --count 1 --length-m {metres} --width-px 2048 "
    "--training-images {images} --seed {seed}",
    "train, images": "train first/strip/training --detector edges -o {to}/edges.model",
    "inspect": "inspect first/strip/archive --archive --pixel-mm 0.5,0.5 --model first/edges.model -o {to}/found",
    "evaluate, images": "evaluate first/strip/training --model first/edges.model",
    "export": "export first/strip/training -o {to}/labels",
    "train, table": "train train.csv --label class -o {to}/table.model",
    "classify": "classify test.csv --model first/table.model -o {to}/classes.csv",
    "evaluate, table": "evaluate test.csv --model first/table.model",
    "retune": "retune first/table.model --false-alarms 0.1 -o {to}/retuned.model",
    "select": "select train.csv --label class --max-features 5 -o {to}/selected",
    "simulate plant": "simulate plant -o {to}/plant --count {coils} --order-count {orders} --seed {seed}",
    "grade": f"grade {PLANT} --spec {PLANT}/exposed.toml -o {{to}}/verdicts.csv",
    "learn-spec": f"learn-spec {PLANT} --verdicts {PLANT}/verdicts.csv -o {{to}}/learned",
    "rolls": f"rolls {PLANT} --rolls {PLANT}/rolls.csv",
    "claim": f"claim {PLANT} --coil K24002 --at-m 340",
    "allocate": f"allocate {PLANT} --orders {PLANT}/orders.csv -o {{to}}/allocation.csv",
    "store import": f"store import {PLANT} --spec {PLANT}/exposed.toml --database {{to}}/store.db",
    "store export": "store export --database first/store.db -o {to}/exported",
    "store prune": "store prune --database first/store.db --older-than 30",
    "simulate markings": "simulate markings -o {to}/photos --count {photos} --seed {seed}",
    "read": "read first/photos --pattern '99999 XXXX' -o {to}/readings.csv",
    "train-reader --quick": "train-reader first/photos --quick -o {to}/font.model",
    "costs": "costs first/strip/costs.toml",
    "doctor": "doctor",
    "demo": "demo -o {to}/demo",
}
WITHOUT_INPUT = ("--help", "costs", "doctor", "demo")

PAGES = {
    "coils": "#rows a",
    "coil": "#in-view:not(:empty)",
    "review": "main",
    "health": "main",
    "api": ".route",
}
"""What each page shows once it is drawn."""

# A child inherits the peak memory of a large parent, so a small process starts it.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def write_tables(rows):
    features, kinds = make_classification(2 * rows, 27, n_informative=10, n_classes=7, random_state=SEED)
    names = np.array(["none", "dent", "fold", "hole", "scale", "scratch", "stain"])
    table = pl.DataFrame(features).with_columns(pl.Series("class", names[kinds]))
    table[:rows].write_csv("train.csv")
    table[rows:].write_csv("test.csv")


def as_process(words):
    """Seconds and peak MiB."""
    command = [sys.executable, "-c", MEASURE, Path(sys.executable).with_name("coilsight"), *words]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"coilsight {shlex.join(words)} failed:\n{done.stderr}")
    return map(float, done.stdout.split())


def in_process(words):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        start = time.perf_counter()
        app(words, standalone_mode=False)
        return time.perf_counter() - start


def page_seconds():
    """From the request until the page is drawn and its last answer has come, the better of two loads."""
    last_answer = "Math.max(...performance.getEntries().map((each) => each.responseEnd ?? 0))"
    with serve(database="first/store.db", port=0) as station, chromium() as browser:
        key = station.store.coils.search(limit=1)[0]["key"]
        for name, drawn in PAGES.items():
            loads = []
            for _ in range(2):
                page = browser.new_page(viewport={"width": 1600, "height": 900})
                page.goto(f"{station.url}/{f'coils/{key}' if name == 'coil' else name}")
                page.wait_for_selector(drawn)
                shown = page.evaluate("performance.now()")
                page.wait_for_load_state("networkidle")
                loads.append(max(shown, page.evaluate(last_answer)) / 1000)
                page.close()
            yield name, min(loads)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    options, rows = parser.parse_args(), defaultdict(dict)
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            write_tables(SIZES[size]["rows"])
            for name, command in COMMANDS.items():
                if name in WITHOUT_INPUT and size != options.sizes[0]:
                    continue

                def words(to, command=command, size=size):
                    return shlex.split(command.format(to=to, seed=SEED, **SIZES[size]))

                seconds, peak_mib = as_process(words("first"))
                if size == options.sizes[0]:  # This call imports, and loads its kernels.
                    in_process(words("loading"))
                warm = "" if size == "large" else f" ({in_process(words('again')):.2f})"
                rows[f"`{name}`"][size] = f"{seconds:.1f}{warm}, {peak_mib:.0f}"
                print(size, name, rows[f"`{name}`"][size], file=sys.stderr, flush=True)
            for name, seconds in page_seconds():
                rows[f"The page `{name}`"][size] = f"{seconds:.2f}"
    print("| Seconds (from Python), peak MiB |", " | ".join(options.sizes), "|")
    print("|---" * (len(options.sizes) + 1) + "|")
    for name, cells in rows.items():
        print(f"| {name} |", " | ".join(cells.get(size, "") for size in options.sizes), "|")


if __name__ == "__main__":
    main()
