"""The package, as a user installs it, runs the README's example outside the checkout."""

import ast
import os
import re
import subprocess
import sys

ROWS = [
    {"id": 1, "item": "book", "price": 45.8},
    {"id": 2, "item": "pen", "price": 3.5},
    {"id": 3, "item": "notebook", "price": 12.0},
]


def install_and_run_example(root, folder, requirement):
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    python = folder / "venv/bin/python"
    unoptimised = os.environ | {"MATURIN_PEP517_ARGS": "--profile quick"}
    install = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", requirement]
    subprocess.run(install, check=True, env=unoptimised, cwd=folder)
    (example,) = re.findall(r"```python\n(.*?)```", (root / "README.md").read_text(), flags=re.DOTALL)
    assert len(ast.parse(example).body) < 10
    printed = subprocess.check_output([python, "-I", "-c", example], cwd=folder, text=True)
    assert [ast.literal_eval(line) for line in printed.splitlines()] == [ROWS, [{"price": 39.9}]]
    assert list(folder.glob("venv/lib/*/site-packages/drawstring/py.typed"))


def test_from_a_wheel(root, tmp_path):
    install_and_run_example(root, tmp_path, os.environ["DRAWSTRING_WHEEL"])


def test_from_a_git_url(root, tmp_path):
    install_and_run_example(root, tmp_path, f"git+{root.as_uri()}#subdirectory=python")
