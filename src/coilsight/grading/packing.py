"""Putting coils on orders for the greatest value: a generalised assignment problem.

`values` is (coils, orders), with 0 where a coil may not go; each order takes at most its `capacity` in tonnes. A
plan gives each coil's order, or -1.
"""

import time
from dataclasses import dataclass

import numpy as np
from numba import njit

from coilsight.grading.sets import Floats, Ints

CLOSE_ENOUGH = 0.005
"""A large problem is left once its plan is proven to be within this share of the best."""
SMALL_PROBLEM = 400
"""Up to this many possible placements, the search goes on to the proven best."""
_SLACK = 1e-9
_HEAT, _COOLING = 0.01, 0.05
_MOVES_PER_COIL = 40_000
_MOST_MOVES = 40_000_000


@dataclass(frozen=True)
class Plan:
    orders: Ints
    value: float
    bound: float
    """No plan is worth more."""

    @property
    def gap(self) -> float:
        return max(0.0, 1 - self.value / self.bound) if self.bound else 0.0


def plan_value(values: Floats, orders: Ints) -> float:
    placed = np.flatnonzero(orders >= 0)
    return float(values[placed, orders[placed]].sum())


def first_fit(values: Floats, weights: Floats, capacity: Floats) -> Ints:
    """Each coil in turn goes to the first order that accepts it and has room."""
    room, orders = capacity + _SLACK, np.full(len(weights), -1)
    for coil, weight in enumerate(weights):
        if (open_orders := np.flatnonzero((values[coil] > 0) & (room >= weight))).size:
            orders[coil] = open_orders[0]
            room[open_orders[0]] -= weight
    return orders


@njit(cache=True, nogil=True)
def _anneal(
    values: Floats,
    weights: Floats,
    capacity: Floats,
    rent: Floats,
    start: Ints,
    schedule: tuple[int, float, float],
) -> Ints:
    """Improve a plan by moving coils and swapping pairs. The last order stands for "unplaced".

    An order may be overfull on the way, at its `rent` and a fine for each tonne too many, which rises
    while it is. Returns the best plan met that has none overfull.
    """
    moves, heat, fine = schedule
    relief = 1 - 0.1 / (len(capacity) + 1)  # Then about one order is overfull at a time.
    coils, last = len(weights), len(capacity) - 1
    orders, best = start.copy(), start.copy()
    load, value = np.zeros(last + 1), 0.0
    choices, counts = np.empty(values.shape, np.int64), np.zeros(coils, np.int64)
    for coil in range(coils):
        load[orders[coil]] += weights[coil]
        value += values[coil, orders[coil]]
        for order in range(last + 1):
            if values[coil, order] > 0 or order == last:
                choices[coil, counts[coil]] = order
                counts[coil] += 1
    best_value, overfull, state = value, 0, np.uint64(0x9E3779B97F4A7C15)
    temperature, fines = heat, np.full(last + 1, fine)
    for move in range(moves):
        if move % 1024 == 0:
            temperature = heat * _COOLING ** (move / moves)
            for order in range(last):
                fines[order] = (
                    fines[order] * 1.05 if load[order] > capacity[order] else max(fines[order] * relief, fine)
                )
        state ^= state << np.uint64(13)
        state ^= state >> np.uint64(7)
        state ^= state << np.uint64(17)
        bits = int(np.int64(state >> np.uint64(1)))
        coil, other = (bits & 0x3FFFFF) * coils >> 22, (bits >> 22 & 0x3FFFFF) * coils >> 22
        source, target, shifted = orders[coil], orders[other], weights[coil] - weights[other]
        if move % 4 == 0:
            target, shifted, other = (
                choices[coil, (bits >> 22 & 0x3FFFFF) * counts[coil] >> 22],
                weights[coil],
                -1,
            )
        elif (target != last and values[coil, target] <= 0) or (
            source != last and values[other, source] <= 0
        ):
            continue
        if source == target:
            continue
        gain = values[coil, target] - values[coil, source]
        if other >= 0:
            gain += values[other, source] - values[other, target]
        change, spilled = gain, 0
        for order, added in ((source, -shifted), (target, shifted)):
            before, after = (
                max(load[order] - capacity[order], 0.0),
                max(load[order] + added - capacity[order], 0.0),
            )
            change -= (rent[order] + fines[order]) * (after - before)
            spilled += int(after > 0) - int(before > 0)
        if change < 0 and (change < -12 * temperature or np.exp(change / temperature) * 2**19 < bits >> 44):
            continue
        orders[coil] = target
        if other >= 0:
            orders[other] = source
        load[source] -= shifted
        load[target] += shifted
        value, overfull = value + gain, overfull + spilled
        if overfull == 0 and value > best_value:
            best_value, best[:] = value, orders
    return best


def best_plan(values: Floats, weights: Floats, capacity: Floats, time_limit_s: float = 5.0) -> Plan:
    """Round the linear relaxation, improve that by annealing, and give the time left to a MILP solver."""
    from scipy.optimize import Bounds, LinearConstraint, linprog, milp
    from scipy.sparse import coo_array

    deadline = time.monotonic() + time_limit_s
    values = np.where(weights[:, None] <= capacity + _SLACK, values, 0.0)
    coil, order = np.nonzero(values > 0)
    orders = np.full(len(weights), -1)
    if not len(coil):
        return Plan(orders, 0.0, 0.0)
    scale, pairs = values.max(), np.arange(len(coil))
    cost = -values[coil, order] / scale
    entries = np.concatenate([np.ones(len(coil)), weights[coil]])
    places = np.concatenate([coil, len(weights) + order]), np.tile(pairs, 2)
    matrix = coo_array((entries, places), (len(weights) + len(capacity), len(coil))).tocsr()
    limits = np.concatenate([np.ones(len(weights)), capacity])
    relaxed = linprog(cost, matrix, limits, method="highs-ipm")
    bound = -relaxed.fun * scale

    whole = relaxed.x > 1 - 1e-9
    orders[coil[whole]] = order[whole]
    rent = np.append(-relaxed.ineqlin.marginals[len(weights) :] * scale, 0.0)
    per_tonne = float(np.mean(values[coil, order] / weights[coil]))
    padded, room = np.column_stack([values, np.zeros(len(weights))]), np.append(capacity + _SLACK, np.inf)
    moves = min(_MOVES_PER_COIL * len(weights), _MOST_MOVES)
    schedule = moves, _HEAT * per_tonne * float(weights[coil].mean()), 0.05 * per_tonne
    annealed = _anneal(padded, weights, room, rent, orders % len(room), schedule)
    plans = [np.where(annealed < len(capacity), annealed, -1), first_fit(values, weights, capacity)]

    gap = 0.0 if len(coil) <= SMALL_PROBLEM else CLOSE_ENOUGH
    left = deadline - time.monotonic()
    if plan_value(values, plans[0]) < bound * (1 - gap - _SLACK) and (left > 0 or not gap):
        options = {"time_limit": max(left, 1.0), "mip_rel_gap": gap}
        constraint = LinearConstraint(matrix, ub=limits)
        solved = milp(
            cost, integrality=np.ones(len(cost)), bounds=Bounds(0, 1), constraints=constraint, options=options
        )
        if solved.x is not None:
            taken, exact = solved.x > 0.5, np.full(len(weights), -1)
            exact[coil[taken]] = order[taken]
            if (np.bincount(order[taken], weights[coil[taken]], len(capacity)) <= capacity + _SLACK).all():
                plans.append(exact)
            bound = min(bound, -solved.mip_dual_bound * scale)
    best = max(plans, key=lambda plan: plan_value(values, plan))
    value = plan_value(values, best)
    return Plan(best, value, max(bound, value))
