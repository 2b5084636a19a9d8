"""The best split of a node among some features."""

import math
from typing import NamedTuple

import numpy as np

from ..runtime import Indices, jit
from ..simd import fetch, iota, lane_max, lanes, load, maximum, splat, where
from .coding import BIAS, EVERY_ROW, IS_CATEGORICAL, MISSING, N_STORED, Table, about
from .layout import ENTROPY, Node, Rules, Sample, Scratch, whole
from .orders import order_categories, place_missing
from .ranks import gather_keys, rank_by_bitmap, rank_by_comparing
from .scan import best_cut
from .screen import FEWEST_KEYS, can_screen, extremes, screen
from .stored import (
    condense,
    highest_score,
    list_stored,
    span_of_stored,
    spread_keys,
    sum_of_squared_totals,
)

MOST_COMPARED = 6  # Registers of keys. Beyond that, a bitmap ranks them faster.
NO_KEY = -1
GRADES = 2.0**40


class Split(NamedTuple):
    """Rows go left if their keys, in row `side` of the scratch keys, are at most `cut`."""

    score: float
    grade: float
    """The score, rounded so that equal splits tie in whatever order their sums were taken."""
    feature: int
    """-1 if every feature was constant."""
    side: int
    cut: int
    missing_key: int


@jit(inline=True)
def _last_key(keys: Indices, bins: Indices, size: int, last_bin: int) -> int:
    last = splat(keys, 0)
    for at in range(0, size, lanes(keys)):
        is_left = (load(bins, at) <= last_bin) & (iota(keys) < size - at)
        last = where(is_left, maximum(last, load(keys, at)), last)
    return int(whole(lane_max(last)))


@jit(inline=True)
def _rank(
    keys: Indices, node: Node, low: int, high: int, scratch: Scratch
) -> tuple[bool, int, int]:
    """Keys are their own bins, unless scanning the gaps would cost more than closing them.

    Return whether the bins are in the scratch instead, and their span.
    """
    if (high - low - node.size) * node.n_channels <= 6 * node.size + 32:
        return False, low, high
    if node.size <= MOST_COMPARED * lanes(keys):
        return True, 0, rank_by_comparing(keys, node.size, scratch.bins)
    return True, 0, rank_by_bitmap(keys, node.size, low, high, scratch)


@jit(inline=True)
def _few_rows(sample: Sample, scratch: Scratch) -> Sample:
    channels, amounts = scratch.few_channels, scratch.few_amounts
    return Sample(sample.rows, sample.positions, channels, amounts, sample.totals)


@jit(compact=True)
def best_split(
    table: Table,
    sample: Sample,
    node: Node,
    rules: Rules,
    features: Indices,
    first: int,
    stop: int,
    scratch: Scratch,
) -> tuple[float, float, int, int, int, int]:
    """The fields of the best `Split` on `features[first:stop]`. Of equals, the first found wins."""
    best, best_feature, side, cut, missing_key = -math.inf, -1, 0, 0, NO_KEY
    best_grade, perfect_grade = -math.inf, 0.0 if rules.criterion == ENTROPY else GRADES
    size, place, attempt = node.size, first, 0
    may_screen, limits = can_screen(sample, node, rules), (0.0, 0.0)
    n_stand_ins, squares = max(node.n_channels, rules.min_samples_leaf), 0.0
    while place < stop and best_grade < perfect_grade:
        feature, keys = fetch(features, place), scratch.keys[1 - side]
        n_attempts, missing, n_tried, n_stored = 1, NO_KEY, size, EVERY_ROW
        zero = about(table, feature, BIAS)
        # Read the keys. A sparse column that cannot win is passed over as if constant.
        if about(table, feature, N_STORED) == EVERY_ROW:
            low, high = gather_keys(table, feature, sample.rows, node.start, size, keys)
        else:
            n_stored = list_stored(table, feature, sample, node, scratch)
            squares, low, high = squares or sum_of_squared_totals(sample, node), zero, zero
            if rules.criterion == ENTROPY or not (
                highest_score(sample, node, squares, n_stored, scratch.places) < best
            ):
                low, high = span_of_stored(table, feature, n_stored, size, scratch)
        if low < high:
            # Put them in an order that can be cut, and replace many rows by few if that is exact.
            if n_stored != EVERY_ROW:
                n_tried = min(n_stored + n_stand_ins, size)
                if n_tried < size:
                    condense(sample, node, zero, n_stored, n_stand_ins, scratch)
                else:
                    spread_keys(zero, n_stored, size, scratch, keys)
            elif about(table, feature, IS_CATEGORICAL):
                high, n_attempts = order_categories(sample, node, keys, low, high, attempt, scratch)
                low = 0
            elif low == MISSING:
                low, high = place_missing(keys, size, high, attempt == 0)
                n_attempts, missing = 2, low if attempt else high

            if may_screen and high - low >= FEWEST_KEYS and n_stored == EVERY_ROW:
                limits = limits if limits[0] else extremes(sample, node, rules)
                n_tried, low, high = screen(
                    sample, node, rules, limits, keys, (low, high), best, scratch
                )
            # Scan the cuts.
            if n_tried:
                trial, trial_keys = sample, keys
                if n_tried < size:
                    trial, trial_keys = _few_rows(sample, scratch), scratch.few_keys
                part = Node(node.start, n_tried, node.n_channels, node.weight, node.scale)
                is_ranked, low, high = _rank(trial_keys, part, low, high, scratch)
                bins = scratch.bins if is_ranked else trial_keys
                score, last_bin = best_cut(trial, part, rules, bins, low, high, scratch)
                grade = min(np.rint(score / node.scale * GRADES), perfect_grade)
                if grade > best_grade or best_feature < 0:
                    best, best_grade, best_feature, missing_key = score, grade, feature, missing
                    side, cut = 1 - side, _last_key(trial_keys, bins, n_tried, last_bin)
                    if n_stored != EVERY_ROW:
                        spread_keys(zero, n_stored, size, scratch, keys)
                    elif n_tried < size:  # A stand-in's key may be no row's.
                        cut = _last_key(keys, keys, size, cut)
        attempt += 1
        if attempt == n_attempts:
            place, attempt = place + 1, 0
    return best, best_grade, best_feature, side, cut, missing_key
