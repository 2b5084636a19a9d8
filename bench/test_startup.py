"""Times a fresh process that makes one small call: with an empty cache, a warm one, and sklearn."""

import compileall
import os
import subprocess
import sys
import timeit
from functools import partial
from pathlib import Path

import pytest

import fastml
from bench.families import FAMILIES
from fastml.kernels import runtime

SCRIPTS = [
    pytest.param(name, script, id=f"startup: {family.key}: {name}")
    for family in FAMILIES
    for name, script in family.first_calls.items()
]


@pytest.fixture(autouse=True, scope="module")
def _bytecode():
    compileall.compile_dir(Path(fastml.__file__).parent, quiet=1)
    compileall.compile_dir(Path(runtime.__file__).parents[1], quiet=1)


@pytest.mark.parametrize("contender", ["empty cache", "warm cache", "scikit-learn"])
@pytest.mark.parametrize(("name", "script"), SCRIPTS)
def test_startup(record, tmp_path_factory, name, script, contender):
    if contender == "scikit-learn" and "{library}" not in script:
        pytest.skip("does not do this job")
    library = "sklearn" if contender == "scikit-learn" else "fastml"
    command = [sys.executable, "-c", "import numpy as np\n" + script.replace("{library}", library)]
    # The run with an empty cache fills it for the next contender.
    cache = tmp_path_factory.getbasetemp() / name
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache), "PYTHONDONTWRITEBYTECODE": ""}
    run = partial(subprocess.run, command, env=environment, check=True, capture_output=True)

    record("startup", name, contender, timeit.timeit(run, number=1))
