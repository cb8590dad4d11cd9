"""Makes the tables of the corpus anew, except those that Spark writes. `tests/reader/make` runs it."""

import importlib
import sys

MODULES = ["written_rows", "written_merges", "written_histories"]
MODULES += ["assembled_values", "assembled_logs", "assembled_files", "assembled_corners", "assembled_evolution"]
MODULES += ["assembled_paths", "reused", "export"]

if __name__ == "__main__":
    for name in sys.argv[1:] or MODULES:
        module, _, function = name.partition(".")
        makers = importlib.import_module(module)
        for maker in [getattr(makers, function)] if function else makers.MAKERS:
            maker()
