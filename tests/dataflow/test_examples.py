"""The passes fire on the examples that the manual names for them, and keep their answers."""

import runpy
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from bitgrove.targets.passes import DATAFLOW_PASSES

EXAMPLES = Path(__file__).parents[2] / "examples"


@cache
def example(name):
    return SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py")))


@pytest.mark.parametrize(
    ("name", "kernel", "counter"),
    [
        ("review", "review", "imports.inlined"),
        ("loans", "stress", "imports.called"),
        ("loans", "stress", "tuples.slots_dropped"),
        ("loans", "repaid", "axis-planning.reordered"),
        ("invoices", "invoice", "tuples.slots_dropped"),
        ("invoices", "invoice", "broadcasts.collapsed"),
        ("invoices", "invoice", "axis-planning.moved_outward"),
        ("life", "step", "stencil-cse.shifts_shared"),
        ("tax", "tax", "map-fusion.fused"),
    ],
)
def test_a_pass_fires(name, kernel, counter):
    compiled, _ = getattr(example(name), kernel).inspect()
    driver = compiled.driver()
    driver.run(DATAFLOW_PASSES, compiled.traced)
    assert driver.counters[counter] > 0, driver.counters


def test_invoices_equal_plain_python():
    def gross(customer, order):
        discount = max(customer["loyalty"], order["coupon"]) / 100
        nets = [price - price * discount for price in order["prices"]]
        return [net + net * (customer["vat"] / 100) for net in nets]

    ran = example("invoices")
    lines = [[gross(each, order) for order in each["orders"]] for each in ran.customers]
    assert ran.out["lines"].tolist() == lines
    assert ran.out["due"].tolist() == [sum(map(sum, orders)) for orders in lines]


def test_loans_equal_numpy():
    ran = example("loans")
    for rise, answer in ((0, ran.planned), (0.02, ran.stressed)):
        balance, rate, payment = ran.loans.to_numpy().T
        for _ in range(60):
            balance = np.maximum(balance + balance * (rate + rise) / 12 - payment, 0)
        np.testing.assert_array_equal(answer, balance)
    balances = ran.statements.to_numpy()
    np.testing.assert_array_equal(ran.repaid(balances), -np.diff(balances, prepend=balances[:, :1]))
