"""A compile cache that is never stale, and never fails.

Numba's own cache watches only the file that defines a function, so a caller keeps an outdated
callee. It also shares one index among processes, and raises on damage. Here each specialisation
is one file, replaced atomically, that opens with a checksum of its code *and* of every kernel
source. A damaged file and an outdated one are then the same thing: a miss.

Only this package touches the private parts of Numba's dispatcher and cache.
"""

import hashlib
import pickle
import sys
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from .target import CPU_FEATURES, CPU_NAME, REGISTER_BITS, TRIPLE

PACKAGE = Path(__file__).resolve().parents[1]
CHECKSUM_BYTES = hashlib.sha256().digest_size
CODE_SETTINGS = ("BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT")


def _digest_sources() -> bytes:
    digest = hashlib.sha256()
    for path in sorted(PACKAGE.rglob("*.py")):
        with suppress(OSError):  # Editors leave dangling links as lock files.
            digest.update(path.relative_to(PACKAGE).as_posix().encode() + path.read_bytes())
    return digest.digest()


IMPORTED_SOURCES = _digest_sources()


def _checksum(code: bytes) -> bytes:
    versions = repr((sys.version, numba.__version__, llvmlite.__version__, np.__version__))
    return hashlib.sha256(IMPORTED_SOURCES + versions.encode() + code).digest()


def _directories() -> list[Path]:
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "fastml")]
    return [PACKAGE / "__pycache__", platformdirs.user_cache_path("fastml", appauthor=False)]


def _replace(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(uuid.uuid4().hex)
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


class KernelCache(NullCache):  # type: ignore[misc]
    """The specialisations of the kernel called `name`."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _paths(self, signature: Any) -> list[Path]:
        # After an edit or upgrade under a running process, it may hold modules of either version.
        if _digest_sources() != IMPORTED_SOURCES:
            return []
        target = TRIPLE, CPU_NAME, CPU_FEATURES, REGISTER_BITS, sys.implementation.cache_tag
        settings = [getattr(numba.config, setting) for setting in CODE_SETTINGS]
        key = hashlib.sha256(repr((PACKAGE, str(signature), target, settings)).encode())
        return [folder / f"{self._name}.{key.hexdigest()[:24]}.jit" for folder in _directories()]

    def load_overload(self, signature: Any, context: Any) -> Any:
        for path in self._paths(signature):
            with suppress(OSError):
                content = path.read_bytes()
                checksum, code = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
                if checksum == _checksum(code):
                    return CompileResult._rebuild(context, *pickle.loads(code))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:
            raise TypeError(
                f"{self._name} holds addresses of this process, so it cannot be cached."
            )
        code = dumps(compiled._reduce())
        for path in self._paths(signature):
            with suppress(OSError):
                return _replace(path, _checksum(code) + code)
        return None
