"""No data or parameter crashes a public call, hangs it, or is altered by it.

`pytest tests/contracts/test_properties.py --trials 500` searches at length.
"""

import inspect
import pickle
import re
import zlib
from ast import literal_eval
from contextlib import suppress
from itertools import product
from numbers import Real

import numpy as np
import pytest
from scipy import sparse

from tests.catalogue import CALLABLES, assert_same, table, use
from tests.reference import CLOUDS, METRICS, cloud

pytestmark = [
    pytest.mark.parametrize("name", CALLABLES),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]
REFUSALS = ValueError, TypeError, MemoryError
BRIEF = {"max_iter": 8, "n_estimators": 3, "n_episodes": 3, "max_steps": 50}

DTYPES = "f8", "f8", "f8", "f4", "f4", ">f8", "f2", "i8", "u1", "?", "O"
LAYOUTS = (
    np.copy,
    np.asfortranarray,
    lambda rows: rows[::-1, ::-1].copy()[::-1, ::-1],
    lambda rows: np.repeat(rows, 2, axis=1)[:, ::2],
    lambda rows: np.broadcast_to(rows, rows.shape),
)
SPARSE_FORMS = sparse.csr_array, sparse.csr_matrix, sparse.csc_matrix, sparse.lil_array
MAGNITUDES = 1, 1, 1, 1, 1e-320, 1e-200, 1e-40, 1e-20, 1e19, 1e37, 1e155, 1e307
TWO_BILLION = 2**31
ODD_VALUES = (
    *(None, True, -1, 0, 1, 2, TWO_BILLION, 2**70, 0.5, -0.5, 1e-300, 1e300, np.nan, np.inf, 1j),
    *("", "auto", [], [0], [1, 2, 3], [[np.nan]], {}, {"a": 1}, np.ones((3, 3)), len),
)
# Two billion of these is a long job, not a bad one.
AMOUNTS_OF_WORK = "iter|n_init|epochs|episodes|steps|horizon|estimators|trials|alphas|layer|max_sam"
# These go to scikit-learn, or may be any object, whose own error is then the one to show.
DUCK_TYPED = {"cv", "groups", "model", "param_distributions", "scoring"}
DUCK_TYPED |= {"estimator", "covariance_estimator"}
# Undefined for one row or one never out of the bag, or standing for a missing value.
MAY_BE_NAN = "score|threshold|oob_"


@pytest.fixture
def trials(name, request):
    seed = zlib.crc32(name.encode())
    return [np.random.default_rng([seed, trial]) for trial in range(request.config.option.trials)]


def pick(random, choices):
    return choices[random.integers(len(choices))]


def some_settings(random, member):
    """Flags, small counts, metrics, and what a docstring lists as in `mode : {"a", "b"}`."""
    options = {"metric": sorted({metric for metric, _ in METRICS})}
    for key, parameter in inspect.signature(member).parameters.items():
        if isinstance(parameter.default, bool) and key != "verbose":
            options[key] = [False, True]
        elif key.startswith(("n_", "max_", "min_")):
            options[key] = [1, 2, 5, 33]
    for key, values in re.findall(r'^ *(\w+) : \{(".*?")\}', member.__doc__, re.M):
        options[key] = literal_eval(f"[{values}]")
    return {key: pick(random, values) for key, values in options.items() if random.random() < 0.3}


def awkward_rows(random):
    shape = pick(random, [1, 2, 3, 7, 17, 33, 65, 130, 401]), pick(random, [1, 2, 3, 5, 17, 70])
    rows = np.abs(cloud(pick(random, CLOUDS), *shape, seed=random.integers(99)))
    dtype = np.dtype(pick(random, DTYPES))
    with np.errstate(all="ignore"):
        if dtype.kind == "f":
            rows[:, : pick(random, [1, None])] *= pick(random, MAGNITUDES)
        return pick(random, LAYOUTS)(rows.astype(dtype))


def contents(rows, settings):
    parts = [getattr(rows, name, None) for name in ("data", "indices", "indptr")]
    return pickle.dumps((parts if sparse.issparse(rows) else rows, settings))


def outcome(member, rows, settings):
    """The arrays that come of a call, or None if it is refused."""
    before = contents(rows, settings)
    with suppress(*REFUSALS):
        try:
            return use(member, rows, **BRIEF | settings)
        finally:
            assert contents(rows, settings) == before


def test_awkward_data_acts_as_its_clean_copy(name, trials):
    member = CALLABLES[name]
    for random in trials:
        rows = awkward_rows(random)
        settings = some_settings(random, member)
        if random.random() < 0.3:
            settings["sample_weight"] = random.integers(3, size=len(rows)) * random.random()
        print(rows.shape, rows.dtype, rows.max(), settings)  # Shown if the trial fails.
        clean = np.array(rows, "f4" if rows.dtype.char == "f" else "f8", order="C")
        found, expected = outcome(member, rows, settings), outcome(member, clean, settings)
        assert (found is None) == (expected is None)
        if found:
            assert_same(found, expected)
            has_nan = [path for path, array in found.items() if (array != array).any()]
            assert [path for path in has_nan if not re.search(MAY_BE_NAN, path)] == []


def test_sparse_data_works_or_is_refused(name, trials):
    for random in trials:
        rows = awkward_rows(random)
        rows = rows.astype("f4" if rows.dtype.char == "f" else "f8")
        rows[random.random(rows.shape) < pick(random, [0, 0.5, 0.95])] = 0
        settings = some_settings(random, CALLABLES[name])
        print(rows.shape, rows.dtype, rows.max(), settings)
        outcome(CALLABLES[name], pick(random, SPARSE_FORMS)(rows), settings)


def test_an_odd_parameter_works_or_is_refused_and_a_number_by_name(name):
    member, rows, faults = CALLABLES[name], table(40, 3) / 20, []
    keys = [key for key in inspect.signature(member).parameters if key not in DUCK_TYPED]
    for key, value in product(keys, ODD_VALUES):
        if value is TWO_BILLION and re.search(AMOUNTS_OF_WORK, key):
            continue
        try:
            use(member, rows, **BRIEF | {key: value})
        except Exception as error:
            is_unexplained = isinstance(value, Real) and key.lower() not in str(error).lower()
            if is_unexplained or not isinstance(error, REFUSALS):
                faults.append(f"{key}={value!r}: {error!r}")
    assert not faults, "\n".join(faults)
