from itertools import product

import numpy as np
import pytest

from coilsight.grading.packing import best_plan, first_fit, plan_value


def problem(seed, coils, orders, accepted):
    random = np.random.default_rng(seed)
    weights, shares = random.uniform(12, 28, coils).round(1), random.uniform(0.4, 1.6, orders)
    values = np.outer(weights * random.uniform(0.9, 1, coils), random.uniform(600, 1000, orders))
    return (
        values * (random.random(values.shape) < accepted),
        weights,
        (0.8 * weights.sum() * shares / shares.sum()).round(),
    )


def feasible(orders, values, weights, capacity):
    placed = np.flatnonzero(orders >= 0)
    loads = np.bincount(orders[placed], weights[placed], len(capacity))
    return (loads <= capacity + 1e-9).all() and (values[placed, orders[placed]] > 0).all()


@pytest.mark.parametrize("seed", range(10))
def test_small_cases_equal_brute_force(seed):
    values, weights, capacity = case = problem(seed, 7, 3, 0.7)
    plans = np.array(list(product(range(4), repeat=7)))
    fits = np.all([(plans == order) @ weights <= capacity[order] + 1e-9 for order in range(3)], axis=0)
    best = np.column_stack([values, np.zeros(7)])[np.arange(7), plans[fits]].sum(axis=1).max()
    plan = best_plan(*case)
    assert feasible(plan.orders, *case)
    assert plan.value == pytest.approx(best) and plan.gap < 1e-6


def test_a_large_case_is_within_one_per_cent_of_its_bound():
    case = problem(0, 500, 50, 0.3)
    plan, baseline = best_plan(*case, time_limit_s=1e-3), first_fit(*case)
    assert feasible(plan.orders, *case) and feasible(baseline, *case)
    assert plan.gap < 0.01 and plan.value > plan_value(case[0], baseline)


def test_nothing_to_place():
    assert best_plan(np.zeros((2, 0)), np.ones(2), np.zeros(0)).orders.tolist() == [-1, -1]
