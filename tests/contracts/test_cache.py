"""The compile cache, on a copy of the runtime with two small kernels, from fresh processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fastml.kernels import runtime
from fastml.kernels.distances import Neighbours
from fastml.kernels.runtime import jit

CALLEE = "from .runtime import jit\n@jit(inline=True)\ndef base(): return {}\n"
CALLER = "from .runtime import jit\nfrom .callee import base\n@jit\ndef add(x): return x + base()\n"
REPORT = "print(add(1), 'compiled' if add.stats.cache_misses else 'loaded')"


class Installation:
    def __init__(self, root):
        self.root, self.kernels = root, root / "fastml" / "kernels"
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(runtime.__file__).parent, self.kernels / "runtime", ignore=ignore)
        for package in self.kernels, self.kernels.parent:
            (package / "__init__.py").touch()
        (self.kernels / "callee.py").write_text(CALLEE.format(10))
        (self.kernels / "caller.py").write_text(CALLER)

    def start(self, before="", **settings):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(self.root / "cache")} | settings
        script = f"from fastml.kernels.caller import add\n{before}\n{REPORT}"
        command = [sys.executable, "-B", "-W", "error", "-c", script]
        return subprocess.Popen(
            command, cwd=self.root, env=environment, stdout=subprocess.PIPE, text=True
        )

    def run(self, before="", **settings):
        return self.start(before, **settings).communicate()[0].strip()


@pytest.fixture
def installation(tmp_path):
    return Installation(tmp_path)


def test_editing_a_callee_recompiles_its_caller(installation):
    assert [installation.run(), installation.run()] == ["11 compiled", "11 loaded"]
    callee = installation.kernels / "callee.py"
    before = callee.stat()
    callee.write_text(CALLEE.format(20))
    os.utime(callee, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert [installation.run(), installation.run()] == ["21 compiled", "21 loaded"]
    assert len(list(installation.root.rglob("*.jit"))) == 1


def test_an_upgrade_under_a_running_process_leaves_no_old_code(installation):
    source = CALLEE.format(20)
    upgrade = f"import pathlib; pathlib.Path('fastml/kernels/callee.py').write_text({source!r})"
    assert [installation.run(upgrade), installation.run()] == ["11 compiled", "21 compiled"]


def test_damage_is_a_miss_and_is_mended(installation):
    installation.run()
    (path,) = installation.root.rglob("*.jit")
    whole = path.read_bytes()
    for damaged in b"", whole[:-1], whole[:900] + bytes([whole[900] ^ 1]) + whole[901:]:
        path.write_bytes(damaged)
        assert installation.run() == "11 compiled"
    assert installation.run() == "11 loaded"


def test_each_target_has_its_own_entry(installation):
    settings = [
        {"FASTML_VECTOR_BITS": "128"},
        {"FASTML_VECTOR_BITS": "256"},
        {"NUMBA_CPU_NAME": "generic"},
    ]
    assert [installation.run(**each) for each in settings] == ["11 compiled"] * 3
    assert installation.run(**settings[0]) == "11 loaded"


def test_concurrent_processes_agree(installation):
    processes = [installation.start() for _ in range(4)]
    assert [process.communicate()[0].split()[0] for process in processes] == ["11"] * 4
    assert installation.run() == "11 loaded"
    assert len(list((installation.root / "cache" / "fastml").iterdir())) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="moves the user's cache by XDG_CACHE_HOME")
def test_with_nowhere_to_write_it_compiles_each_time(installation):
    # A file in a folder's place stops even root.
    blocked = installation.kernels / "__pycache__"
    blocked.touch()
    nowhere = {"NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": str(blocked)}
    assert [installation.run(**nowhere) for _ in range(2)] == ["11 compiled"] * 2
    at_home = nowhere | {"XDG_CACHE_HOME": str(installation.root / "home")}
    assert [installation.run(**at_home) for _ in range(2)] == ["11 compiled", "11 loaded"]


def test_a_kernel_that_python_can_call_may_not_return_a_named_tuple():
    def kernel() -> tuple[int, Neighbours]: ...

    with pytest.raises(TypeError, match="kernel must be inline, or return a plain tuple"):
        jit(kernel)
