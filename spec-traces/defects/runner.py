"""Runs the reproductions that are named, in one JVM. Fails if one does not show its defect."""

import runpy
import sys
import traceback
from pathlib import Path


def main() -> int:
    scripts, absent = [Path(name) for name in sys.argv[1:]], []
    for script in scripts:
        print(script.stem, flush=True)
        try:
            runpy.run_path(str(script))
        except Exception:  # noqa: BLE001 - the other scripts still run
            traceback.print_exc()
            absent.append(script.stem)
    print(f"{len(scripts) - len(absent)} of {len(scripts)} defects show", *absent, sep="\nnot shown: ")
    return 1 if absent or not scripts else 0


if __name__ == "__main__":
    sys.exit(main())
