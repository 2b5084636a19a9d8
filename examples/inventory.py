"""When should a shop reorder, and how much? The answer turns out to be a rule of two numbers."""

import numpy as np
from scipy.stats import poisson

from fastml.mdp import MDP, evaluate_policy, simulate, solve

CAPACITY, PRICE, UNIT_COST, DELIVERY_COST, HOLDING_COST = 60, 2.5, 1.0, 12.0, 0.08
DEMAND = poisson.pmf(np.arange(30), 6) / poisson.cdf(29, 6)


def orders(stock):
    return range(CAPACITY - stock + 1)


def step(stock, order):
    level = stock + order
    cost = UNIT_COST * order + DELIVERY_COST * (order > 0) + HOLDING_COST * level
    for demand, probability in enumerate(DEMAND):
        sold = min(demand, level)
        yield probability, level - sold, PRICE * sold - cost


shop = MDP.from_function(range(CAPACITY + 1), orders, step, gamma=0.99, start={0: 1})
best = solve(shop)
threshold = max(stock for stock, order in best.policy_by_state.items() if order)
print(f"With {threshold} or fewer in stock, order up to {best.policy_by_state[0]}.")
print(f"An empty shop is then worth {best.values[0]:.2f}, give or take {best.error_bound:.0e}.")

topping_up = {stock: max(0, 12 - stock) for stock in shop.states}
print(f"Topping up to 12 every day is worth {evaluate_policy(shop, topping_up).values[0]:.2f}.")

episodes = simulate(shop, best, n_episodes=500, random_state=0)
print(f"Simulating the best rule gives {episodes.returns.mean():.2f}.")
