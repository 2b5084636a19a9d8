"""`python -m fastml compile` leaves nothing for a first call to compile."""

import os
import subprocess
import sys

import pytest

from fastml._rehearsal import MODULES, OPTIONS, rehearsals

USE = """
import numpy as np
from fastml.preprocessing import StandardScaler
StandardScaler().fit_transform(np.random.default_rng(1).normal(size=(9000, 13)).astype("f4"))
"""


def test_a_later_process_finds_its_kernels(tmp_path):
    def run(*arguments):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    assert "100%" in run("-m", "fastml", "compile", "preprocessing").stderr
    files = set(tmp_path.rglob("*.jit"))
    assert run("-c", USE).returncode == 0
    assert set(tmp_path.rglob("*.jit")) == files != set()
    assert "'plots' is not one of" in run("-m", "fastml", "compile", "plots").stderr


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("module", MODULES)
def test_every_module_is_rehearsed(module):
    calls = list(rehearsals(module))
    for _, call in calls:
        call()
    assert calls


def test_options_name_real_estimators():
    assert set(OPTIONS) <= {name for module in MODULES for name, _ in rehearsals(module)}
