"""Rerun every benchmark, one after another, and keep what each prints.

python benchmarks/everything.py FOLDER [NAME...]

All of them take several hours on two cores. One whose `FOLDER/NAME.txt` is there already is not run again, so an
interrupted run goes on where it stopped. Set COILSIGHT_DATA, and leave the machine otherwise idle.
"""

import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent
PARTS = {
    "learned_detector": ["{folder}/models accuracy", "{folder}/models speed"],
    "line": ["soak --minutes 10", "rate", "stops"],
    "plant": ["links", "unpack"],
    "set_learning": ["learners", "rules", "plant", "bags"],
}
"""The arguments of each run, for the scripts that need any."""
WITHOUT_NETWORK = {("plant", "unpack"): ["unshare", "-rn"]}


def run(name, folder):
    """True if all parts of a benchmark succeeded. Only then does its output get its final name."""
    partial = folder / f"{name}.partial.txt"
    with partial.open("w") as output:
        for part in PARTS.get(name, [""]):
            arguments = [word.format(folder=folder) for word in part.split()]
            print("$ python", f"benchmarks/{name}.py", *arguments, file=output, flush=True)
            command = [
                *WITHOUT_NETWORK.get((name, part), []),
                sys.executable,
                HERE / f"{name}.py",
                *arguments,
            ]
            if subprocess.run(command, stdout=output, stderr=subprocess.STDOUT, check=False).returncode:
                return False
    partial.rename(folder / f"{name}.txt")
    return True


def main():
    known = sorted(path.stem for path in HERE.glob("*.py") if path.name != Path(__file__).name)
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(known):
        sys.exit(f"{__doc__}\nNames: {', '.join(known)}")
    folder, failed = Path(sys.argv[1]), []
    folder.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or known:
        if not (folder / f"{name}.txt").exists():
            start, succeeded = time.monotonic(), run(name, folder)
            print(
                f"{name}: {'done' if succeeded else 'FAILED'} in {time.monotonic() - start:.0f} s", flush=True
            )
            failed += [] if succeeded else [name]
    sys.exit(f"See {', '.join(f'{folder}/{name}.partial.txt' for name in failed)}" if failed else 0)


if __name__ == "__main__":
    main()
