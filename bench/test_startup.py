"""Times a fresh process that makes one small call: with an empty cache, a warm one, and sklearn."""

import os
import subprocess
import sys

import pytest

from bench.families import FAMILIES

SCRIPTS = [
    pytest.param(name, script, id=f"startup: {family.key}: {name}")
    for family in FAMILIES
    for name, script in family.first_calls.items()
]


@pytest.mark.parametrize("contender", ["empty cache", "warm cache", "scikit-learn"])
@pytest.mark.parametrize(("name", "script"), SCRIPTS)
def test_startup(benchmark, tmp_path, name, script, contender):
    if contender == "scikit-learn" and "{library}" not in script:
        pytest.skip("does not do this job")
    library = "sklearn" if contender == "scikit-learn" else "fastml"
    command = [sys.executable, "-c", "import numpy as np\n" + script.replace("{library}", library)]

    def run(cache):
        settings = {"NUMBA_CACHE_DIR": str(tmp_path / cache), "PYTHONDONTWRITEBYTECODE": ""}
        subprocess.run(command, env=os.environ | settings, check=True, capture_output=True)

    benchmark.group = f"startup: {name}"
    benchmark.extra_info.update(family="startup", case=name, contender=contender)
    run("warm cache")
    benchmark.pedantic(run, (contender,), rounds=1 if contender == "empty cache" else 5)
