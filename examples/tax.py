"""Progressive tax: every income against every bracket, with no array of the pairs."""

import math

import numpy as np

import bitgrove as bg


@bg.kernel
def tax(income, brackets):
    bracket = bg.outer(brackets)
    owed = ((income.clip(bracket.low, bracket.high) - bracket.low) * bracket.rate).sum()
    return {"owed": owed, "marginal": bracket.rate.max(where=income >= bracket.low)}


brackets = [
    {"low": 0, "high": 10_000.0, "rate": 0.0},
    {"low": 10_000, "high": 50_000.0, "rate": 0.2},
    {"low": 50_000, "high": math.inf, "rate": 0.4},
]
incomes = np.array([8_000.0, 30_000.0, 120_000.0])
out = tax(incomes, brackets)
for income, owed, marginal in zip(incomes, out["owed"], out["marginal"], strict=True):
    print(f"{income:>9,.0f} owes {owed:>6,.0f} at a marginal {marginal:.0%}")
