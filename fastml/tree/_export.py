"""A tree as text."""

from collections.abc import Sequence
from typing import Any

from fastml._core.parameters import check_flag, check_integer

from ._structure import LEAF, Structure
from ._trees import _DecisionTree

MOST_SPACING, MOST_DECIMALS = 100, 400  # So many decimals tell any two float64 apart.


def export_text(
    decision_tree: Any,
    *,
    feature_names: Sequence[Any] | None = None,
    class_names: Sequence[Any] | None = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int = 2,
    show_weights: bool = False,
) -> str:
    """The rules of a fitted tree, one line for each branch and leaf.

    Parameters
    ----------
    decision_tree : DecisionTreeClassifier or DecisionTreeRegressor
    feature_names : sequence of str, optional
        By default, the columns of the frame that was fitted, or "feature_0" and so on.
    class_names : sequence of str, optional
        In the order of `classes_`, which are the default.
    max_depth : int or None, default=10
        Deeper branches are only named.
    spacing : int, default=3
        The width of an indent, up to 100.
    decimals : int, default=2
        The digits after the point, up to 400.
    show_weights : bool, default=False
        Show the weight of each class in a leaf.

    Returns
    -------
    str

    Examples
    --------
    >>> from fastml.tree import DecisionTreeClassifier
    >>> print(export_text(DecisionTreeClassifier().fit([[1], [2]], ["low", "high"])))
    |--- feature_0 <= 1.50
    |   |--- class: low
    |--- feature_0 >  1.50
    |   |--- class: high
    <BLANKLINE>
    """
    if not isinstance(decision_tree, _DecisionTree):
        raise TypeError(f"decision_tree must be one of fastml's trees; got {decision_tree!r}.")
    tree, n_features = decision_tree.tree_, decision_tree.n_features_in_
    deepest = (
        tree.max_depth if max_depth is None else check_integer("max_depth", max_depth, at_least=0)
    )
    spacing = check_integer("spacing", spacing, at_least=1, at_most=MOST_SPACING)
    decimals = check_integer("decimals", decimals, at_least=0, at_most=MOST_DECIMALS)
    number = f"{{:.{decimals}f}}".format
    unnamed = [f"feature_{position}" for position in range(n_features)]
    features = _names(
        "feature", feature_names, getattr(decision_tree, "feature_names_in_", unnamed)
    )
    classes = getattr(decision_tree, "classes_", None)
    classes = None if classes is None else _names("class", class_names, classes)
    check_flag("show_weights", show_weights)

    def leaf(node: int) -> str:
        values = tree.value[node].ravel()
        if classes is None:
            return f"value: [{', '.join(map(number, values))}]"
        weights = ", ".join(map(number, values * tree.weighted_n_node_samples[node]))
        return f"weights: [{weights}] " * show_weights + f"class: {classes[values.argmax()]}"

    heights = [1] * tree.node_count
    for node in range(tree.node_count - 1, 0, -1):
        heights[tree.parent[node]] = max(heights[tree.parent[node]], heights[node] + 1)

    lines, waiting = [], list[tuple[int, int | str]]([(0, 0)])
    while waiting:
        depth, item = waiting.pop()
        if isinstance(item, str):
            text = item
        elif tree.children_left[item] == LEAF:
            text = leaf(item)
        elif depth > deepest:
            text = f"truncated branch of depth {heights[item]}"
        else:
            left, (to_left, to_right) = int(tree.children_left[item]), _tests(tree, item, number)
            name = features[tree.feature[item]]
            waiting += [(depth + 1, left + 1), (depth, f"{name} {to_right}"), (depth + 1, left)]
            text = f"{name} {to_left}"
        lines.append(f"{('|' + ' ' * spacing) * depth}|{'-' * spacing} {text}\n")
    return "".join(lines)


def _names(kind: str, given: Any, default: Any) -> list[str]:
    names = default if given is None else given
    if isinstance(names, str) or not hasattr(names, "__len__") or len(names) != len(default):
        raise ValueError(f"{kind}_names must contain {len(default)} names; got {given!r}.")
    return list(map(str, names))


def _tests(tree: Structure, node: int, number: Any) -> tuple[str, str]:
    """What sends a row left, and what sends it right."""
    threshold = tree.threshold[node]
    if tree.is_categorical[node]:
        listed = f"{{{', '.join(map(repr, tree.listed_categories(node)))}}}"
        with_missing, without = f"not in {listed}", f"in {listed}"
    elif abs(threshold) == float("inf"):
        with_missing, without = "is missing", "is not missing"
    else:
        return f"<= {number(threshold)}", f">  {number(threshold)}"
    return (with_missing, without) if tree.missing_go_to_left[node] else (without, with_missing)
