"""What a row of the benchmark table is made of."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

Contender = Callable[..., Callable[[], Any] | None]
"""`contender(threads, **inputs)` imports and prepares, untimed, and returns the call to time.

It returns None if it does not do this job, or not on so many threads. Whatever compiles, it warms
up itself. The call runs with BLAS and OpenMP limited to `threads`; the argument is for libraries
with a setting of their own.
"""

OURS = "fastml"


@dataclass(frozen=True)
class Family:
    key: str
    """What `make bench K=...` selects."""
    title: str
    target: float
    """For the geometric mean of the fastest peer's time over ours."""
    method: str
    """What is timed and how quality is judged, for the report."""
    contenders: dict[str, Contender]
    """`OURS` first."""
    cases: dict[str, Callable[[], dict[str, Any]]]
    """Each makes the inputs that the contenders and `loss` take."""
    loss: Callable[..., float]
    """`loss(result, **inputs)`, where lower is better. Ours must match or beat every peer's."""
    slack: float
    """How far above a peer's loss still counts as a match."""
    first_calls: dict[str, str] = field(default_factory=dict)
    """Scripts that make one small call. In each, `{library}` stands for fastml or sklearn."""
    setting: Callable[[], AbstractContextManager[Any]] = nullcontext
    """What surrounds all the cases, such as a cluster."""
