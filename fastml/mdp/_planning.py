"""Planning: optimal values and policies from a known model, with proven error bounds."""

from fastml._core.gate import Data
from fastml._core.parameters import check_integer, check_real
from fastml._core.progress import progress, warn_not_converged
from fastml.kernels import bellman

from ._model import MDP, check_mdp
from ._solution import Solution


def value_iteration(
    mdp: MDP,
    *,
    tol: float = 1e-6,
    max_iter: int = 1_000_000,
    initial_values: Data = None,
    verbose: bool = False,
) -> Solution:
    """Apply the Bellman operator until the values are provably within `tol` of optimal.

    Parameters
    ----------
    mdp : MDP
    tol : float, default=1e-6
        The largest error allowed in any state's value.
    max_iter : int, default=1_000_000
        The most backups. Stopping short of `tol` warns and sets `converged=False`.
    initial_values : array of shape (S,), optional
        A warm start, such as the values of a similar model.
    verbose : bool, default=False
        Whether to draw a progress bar.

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
    model = check_mdp(mdp)._model
    tol, max_iter = (
        check_real("tol", tol, at_least=0),
        check_integer("max_iter", max_iter, at_least=1),
    )
    if model.gamma == 1:
        raise ValueError("value_iteration needs gamma below 1.")
    initial = None if initial_values is None else mdp._as_values(initial_values, "initial_values")
    with progress(verbose, None, "value_iteration") as report:
        plan = bellman.solve_discounted(
            model, bellman.value_iteration, tol, max_iter, initial, report
        )
    converged = plan.error_bound <= tol
    if not converged:
        warn_not_converged(f"The error bound is {plan.error_bound:.3g}, above tol={tol:g}.")
    values, policy = plan.values[: mdp.n_states], mdp._actions_of(plan.policy)
    return Solution(mdp, values, policy, plan.error_bound, plan.n_iter, converged)
