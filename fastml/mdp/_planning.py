"""Planning: values and policies from a known model, with proven error bounds."""

import contextlib
import math

import numpy as np

from fastml._core.errors import blaming
from fastml._core.gate import Array, Data, Floats
from fastml._core.memory import require_memory
from fastml._core.parameters import check_integer, check_real
from fastml._core.progress import progress, warn_not_converged
from fastml.kernels import bellman

from ._model import MDP, check_mdp
from ._policies import Policy, read_policy
from ._solution import Solution


def solve(
    mdp: MDP,
    *,
    tol: float = 1e-6,
    max_iter: int = 10_000,
    initial_values: Data = None,
    verbose: bool = False,
) -> Solution:
    """Find optimal values and a policy by the fastest route for this model.

    It improves a policy and evaluates it roughly, in turns. How it evaluates depends on how fast
    the model proves to mix.

    Parameters
    ----------
    mdp : MDP
    tol : float, default=1e-6
        The largest error allowed in any state's value.
    max_iter : int, default=10_000
        The most improvements. Stopping short of `tol` warns and sets `converged=False`.
    initial_values : array of shape (S,), mapping from label to value, or Solution, optional
        A warm start, such as the solution of a similar model.
    verbose : bool, default=False
        Whether to draw a progress bar.

    Returns
    -------
    Solution

    Raises
    ------
    ValueError
        If gamma is 1 and some state's value is not finite.

    Examples
    --------
    >>> from fastml.mdp import MDP, solve
    >>> stay_or_swap = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
    >>> best = solve(MDP(stay_or_swap, [[1, 0], [2, 0]], gamma=0.9))
    >>> best.policy, best.values.round(3)
    (array([1, 0]), array([18., 20.]))
    """
    return _optimise(mdp, bellman.modified_policy_iteration, tol, max_iter, initial_values, verbose)


def value_iteration(
    mdp: MDP,
    *,
    tol: float = 1e-6,
    max_iter: int = 1_000_000,
    initial_values: Data = None,
    verbose: bool = False,
) -> Solution:
    """Apply the Bellman operator until the values are provably within `tol` of optimal.

    At gamma = 1, where backups alone prove nothing, policies are evaluated between them.

    Parameters
    ----------
    mdp, tol, initial_values, verbose
        As for `solve`.
    max_iter : int, default=1_000_000
        The most backups. Stopping short of `tol` warns and sets `converged=False`.

    Returns
    -------
    Solution

    Examples
    --------
    >>> from fastml.mdp import MDP, value_iteration
    >>> swap = MDP([[[0.75, 0.25]], [[0.25, 0.75]]], [1, 2], gamma=0.999)
    >>> value_iteration(swap).values.round(3)
    array([1499.001, 1500.999])
    """
    return _optimise(mdp, bellman.value_iteration, tol, max_iter, initial_values, verbose)


def policy_iteration(
    mdp: MDP,
    *,
    tol: float = 1e-6,
    max_iter: int = 10_000,
    initial_values: Data = None,
    initial_policy: Data = None,
    verbose: bool = False,
) -> Solution:
    """Evaluate a policy exactly and improve it, in turns, until its values are within `tol`.

    Parameters
    ----------
    mdp, tol, max_iter, initial_values, verbose
        As for `solve`.
    initial_policy : optional
        A warm start in place of `initial_values`, in any form that `evaluate_policy` takes.

    Returns
    -------
    Solution

    Examples
    --------
    >>> from fastml.mdp import MDP, policy_iteration
    >>> stay_or_swap = MDP([[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [[1, 0], [2, 0]], gamma=0.9)
    >>> policy_iteration(stay_or_swap, initial_policy=[0, 1]).policy
    array([1, 0])
    """
    if initial_policy is not None:
        pairs = check_mdp(mdp)._pairs
        if initial_values is not None:
            raise ValueError("Give initial_values or initial_policy, not both.")
        with blaming("In initial_policy"):
            chain = _model_under(mdp, read_policy(initial_policy, pairs))
        # A first policy that never ends has no values to start from.
        with contextlib.suppress(bellman.Unbounded):
            plan = _plan(chain, bellman.modified_policy_iteration, 1e-6, 100, None, False)
            initial_values = plan.values[: mdp.n_states]
    return _optimise(mdp, bellman.policy_iteration, tol, max_iter, initial_values, verbose)


def evaluate_policy(
    mdp: MDP,
    policy: Data,
    *,
    tol: float = 1e-6,
    max_iter: int = 10_000,
    initial_values: Data = None,
    verbose: bool = False,
) -> Solution:
    """Find the state and action values of a given policy.

    Parameters
    ----------
    mdp, tol, max_iter, initial_values, verbose
        As for `solve`.
    policy : array of shape (S,) or (S, A), mapping, or Solution
        The number of an action for each state, or the probability of each action. A mapping goes
        from a state's label to an action's, or to a mapping from action to probability. Terminal
        states are ignored.

    Returns
    -------
    Solution

    Examples
    --------
    >>> from fastml.mdp import MDP, evaluate_policy
    >>> stay_or_swap = MDP([[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [[1, 0], [2, 0]], gamma=0.9)
    >>> evaluate_policy(stay_or_swap, [[0.5, 0.5], [0.5, 0.5]]).values.round(3)
    array([7.25, 7.75])
    """
    given = read_policy(policy, check_mdp(mdp)._pairs)
    method = bellman.modified_policy_iteration
    return _optimise(mdp, method, tol, max_iter, initial_values, verbose, given)


def backward_induction(
    mdp: MDP, horizon: int, *, final_values: Data = None, tol: float = 1e-6
) -> Solution:
    """Find optimal values and actions for each time, if the process stops after `horizon` steps.

    Parameters
    ----------
    mdp : MDP
    horizon : int
        T, the number of steps.
    final_values : array of shape (S,), mapping from label to value, or Solution, optional
        What each state is worth after the last step. By default, and in terminal states, 0.
    tol : float, default=1e-6
        The largest error allowed. The only error here is rounding.

    Returns
    -------
    Solution
        Time comes first: `values` has shape (T + 1, S), `policy` (T, S) and `q_values` (T, S, A).

    Examples
    --------
    >>> from fastml.mdp import MDP, backward_induction
    >>> stay_or_swap = MDP([[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [[1, 0], [3, 0]], gamma=1)
    >>> backward_induction(stay_or_swap, 3).policy[:, 0]
    array([1, 1, 0])
    """
    model = check_mdp(mdp)._model
    horizon, tol = check_integer("horizon", horizon, at_least=0), check_real("tol", tol, at_least=0)
    require_memory(28 * horizon * model.n_states, f"A plan over {horizon:,} steps")
    final = _as_values(mdp, final_values, "final_values")
    plan = bellman.backward_induction(
        model, horizon, np.zeros(model.n_states) if final is None else final
    )
    return _conclude(mdp, plan, mdp._actions_of(plan.policy), tol, is_capped=False)


def _optimise(
    mdp: MDP,
    method: bellman.Method,
    tol: float,
    max_iter: int,
    initial_values: Data,
    verbose: bool,
    given: Policy | None = None,
) -> Solution:
    """Solve `mdp` or, given a policy, the model in which that is the only choice."""
    model = check_mdp(mdp)._model if given is None else _model_under(mdp, given)
    tol = check_real("tol", tol, at_least=0)
    max_iter = check_integer("max_iter", max_iter, at_least=1)
    initial = _as_values(mdp, initial_values, "initial_values")
    try:
        plan = _plan(model, method, tol, max_iter, initial, verbose)
    except bellman.Unbounded as error:
        cause = "rewards can pile up for ever" if error.is_gain else "rewards never stop"
        raise ValueError(
            f"With gamma=1, the value of state {mdp.states[error.state]!r} is unbounded or "
            f"undefined: the episode {'need not' if error.is_gain else 'cannot'} end, and {cause}. "
            "Use a gamma below 1, terminal states, or backward_induction."
        ) from None
    if model.gamma < 1:
        plan = _allow_for_inputs(plan, model.gamma, mdp._defect, tol)
    policy = mdp._actions_of(plan.policy) if given is None else given.table
    return _conclude(mdp, plan, policy, tol, is_capped=plan.n_iter == max_iter)


def _plan(
    model: bellman.Model,
    method: bellman.Method,
    tol: float,
    max_iter: int,
    initial: Floats | None,
    verbose: bool,
) -> bellman.Plan:
    with progress(verbose, None, "Planning") as report:
        if model.gamma < 1:
            return bellman.solve_discounted(model, method, tol, max_iter, initial, report)
        sweep = method is not bellman.policy_iteration
        return bellman.solve_episodic(model, sweep, tol, max_iter, initial, report)


def _model_under(mdp: MDP, policy: Policy) -> bellman.Model:
    if policy.chances is not None:
        return mdp._model.mixing(policy.chances)
    assert policy.pairs is not None
    return mdp._model.keeping(policy.pairs[policy.pairs >= 0])


def _as_values(mdp: MDP, values: Data, name: str) -> Floats | None:
    if values is None:
        return None
    return mdp._as_values(values.values if isinstance(values, Solution) else values, name)


def _allow_for_inputs(plan: bellman.Plan, gamma: float, defect: float, tol: float) -> bellman.Plan:
    """The proof takes rows to sum to exactly one. As far as `tol` allows, cover them as stored."""
    widened = plan.error_bound + defect * float(np.abs(plan.values).max()) / (1 - gamma)
    return plan._replace(error_bound=min(widened, tol) if plan.error_bound <= tol else widened)


def _conclude(mdp: MDP, plan: bellman.Plan, policy: Array, tol: float, is_capped: bool) -> Solution:
    bound = float(plan.error_bound)
    if not (converged := bound <= tol):
        if is_capped:
            advice = f"max_iter={plan.n_iter} was reached. Raise it, or tol"
        elif math.isinf(bound):
            advice = "Episodes may be too long for float64, or rewards cancel around a cycle"
        else:
            advice = "Rounding in float64 allows no better proof for this model. Raise tol"
        warn_not_converged(f"The error bound is {bound:.3g}, above tol={tol:g}. {advice}.")
    values = np.ascontiguousarray(plan.values[..., : mdp.n_states])
    return Solution(mdp, values, policy, bound, plan.n_iter, converged)
