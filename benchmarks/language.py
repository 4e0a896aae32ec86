"""Kernels against hand-written Numba loops and idiomatic library code, all on one core.

python -m benchmarks.language [--scale 0.01] [--only life]
"""

# ruff: noqa: E402
import os

for _variable in ("OMP_NUM_THREADS", "POLARS_MAX_THREADS", "NUMBA_NUM_THREADS"):
    os.environ[_variable] = "1"
os.environ["BITGROVE_CACHE"] = "off"  # so that the compile times are real

import argparse
import math
import time
import tracemalloc

import awkward as ak
import numba
import numpy as np
import polars as pl
import pyarrow as pa
import xgboost

import bitgrove as bg
from benchmarks import features
from benchmarks.contest import Contest, one_core
from benchmarks.timing import print_table, race


def offsets(rng, count, mean):
    return np.concatenate([[0], np.cumsum(rng.poisson(mean, count))]).astype(np.int32)


def records(lists, **fields):
    return pa.ListArray.from_arrays(
        lists, pa.StructArray.from_arrays([*fields.values()], [*fields])
    )


def review(rng, scale):
    lists = offsets(rng, int(200_000 * scale), 5)
    n = int(lists[-1])
    txns = records(lists, amount=rng.lognormal(3, 1, n), time=np.cumsum(rng.exponential(60, n)))
    table = pa.table({"limit": rng.uniform(50, 400, len(txns)), "txns": txns})
    frame = pl.from_arrow(table)

    def feature_rows():
        gross = pl.col("amount") * 1.2
        return (
            frame.lazy()
            .with_row_index("customer")
            .filter(pl.col("txns").list.len() > 0)
            .explode("txns")
            .unnest("txns")
            .select(
                "customer",
                amount=gross,
                gap=pl.col("time").diff().over("customer"),
                share=gross / gross.sum().over("customer"),
            )
            .collect()
        )

    names = ["amount", "gap", "share"]
    sample = feature_rows().head(50_000).select(names).to_numpy()
    odds = np.log(sample[:, 0]) + 3 * sample[:, 2] - np.nan_to_num(sample[:, 1]) / 60 - 4
    data = xgboost.DMatrix(sample, odds + rng.logistic(size=len(odds)) > 0, feature_names=names)
    booster = xgboost.train({"objective": "binary:logistic", "max_depth": 6, "eta": 0.1}, data, 300)
    fraud = bg.compile(booster, threads=1)

    @bg.kernel
    def with_vat(amount, rate):
        return {"gross": amount * (1 + rate)}

    @one_core
    def kernel(customers, cutoff):
        t = customers.txns
        gross = with_vat(amount=t.amount, rate=0.2)["gross"]
        spent = gross.sum()
        gap = t.time - t.time.shift(1, fill_value=math.nan)
        risk = fraud.predict({"amount": gross, "gap": gap, "share": gross / spent})
        worst = risk.max(initial=0.0)
        action = bg.when(worst > cutoff).then(2).when(spent > customers.limit).then(1).otherwise(0)
        return risk, action

    def with_polars():
        rows = feature_rows()
        risk = booster.inplace_predict(rows.select(names).to_numpy(), validate_features=False)
        totals = (
            rows.with_columns(risk=risk)
            .set_sorted("customer")
            .group_by("customer")
            .agg(worst=pl.col("risk").max(), spent=pl.col("amount").sum())
        )
        customers = frame.select("limit").with_row_index("customer")
        action = pl.when(pl.col("worst") > 0.9).then(2)
        action = action.when(pl.col("spent") > pl.col("limit")).then(1).otherwise(0)
        joined = customers.join(totals, on="customer", how="left", maintain_order="left")
        return risk, joined.select(action).to_series()

    return Contest(
        f"{n:,} transactions", lambda: kernel(table, 0.9), {"Polars + XGBoost": with_polars}
    )


@one_core
def life_kernel(grid):
    around = sum(grid.shift((p, q), (0, 1)) for p in (-1, 0, 1) for q in (-1, 0, 1) if p or q)
    return ((around == 3) | ((around == 2) & (grid > 0))).astype(np.uint8)


@numba.njit
def life_numba(grid):
    """The interior has a loop of its own, which LLVM vectorises."""
    height, width = grid.shape
    out = np.empty_like(grid)
    for i in range(height):
        is_inside = 0 < i < height - 1
        if is_inside:
            up, row, down, new = grid[i - 1], grid[i], grid[i + 1], out[i]
            for j in range(width - 2):
                n = up[j] + up[j + 1] + up[j + 2] + row[j] + row[j + 2]
                n = np.uint8(n + down[j] + down[j + 1] + down[j + 2])
                new[j + 1] = (n == 3) | ((n == 2) & (row[j + 1] > 0))
        for j in range(0, width, width - 1 if is_inside else 1):
            n = -np.int64(grid[i, j])
            for p in range(max(i - 1, 0), min(i + 2, height)):
                for q in range(max(j - 1, 0), min(j + 2, width)):
                    n += grid[p, q]
            out[i, j] = (n == 3) | ((n == 2) & (grid[i, j] > 0))
    return out


def life_numpy(grid):
    padded, (height, width) = np.pad(grid, 1), grid.shape
    around = sum(
        padded[p : p + height, q : q + width]
        for p in range(3)
        for q in range(3)
        if (p, q) != (1, 1)
    )
    return ((around == 3) | ((around == 2) & (grid > 0))).astype(np.uint8)


def life(rng, scale):
    side = int(2048 * math.sqrt(scale))
    grid = rng.integers(0, 2, (side, side), np.uint8)
    return Contest(
        f"{side} x {side}",
        lambda: (life_kernel(grid),),
        {"Numba": lambda: (life_numba(grid),), "NumPy": lambda: (life_numpy(grid),)},
    )


@one_core
def tax_kernel(income, low, high, rate):
    low, high, rate = bg.outer(low, high, rate)
    return ((income.clip(low, high) - low) * rate).sum()


@numba.njit
def tax_numba(income, low, high, rate):
    out = np.empty_like(income)
    for i in range(len(income)):
        total = 0.0
        for k in range(len(low)):
            total += (min(max(income[i], low[k]), high[k]) - low[k]) * rate[k]
        out[i] = total
    return out


def tax_numpy(income, low, high, rate):
    return sum((income.clip(a, b) - a) * r for a, b, r in zip(low, high, rate, strict=True))


def tax(rng, scale):
    edges = np.array([0, 11_600, 47_150, 100_525, 191_950, 243_725, 609_350, np.inf])
    rate = np.array([0.10, 0.12, 0.22, 0.24, 0.32, 0.35, 0.37])
    data = rng.lognormal(11, 1, int(10_000_000 * scale)), edges[:-1], edges[1:], rate
    return Contest(
        f"{len(data[0]):,} rows",
        lambda: (tax_kernel(*data),),
        {"Numba": lambda: (tax_numba(*data),), "NumPy": lambda: (tax_numpy(*data),)},
    )


@one_core
def roll_up_kernel(customers):
    lines = customers.orders.lines
    orders = (lines.price * lines.quantity).sum()
    return orders.sum(), orders.max(initial=0.0)


@numba.njit
def roll_up_numba(orders, lines, price, quantity):
    spent, largest = np.empty(len(orders) - 1), np.empty(len(orders) - 1)
    for customer in range(len(spent)):
        total, most = 0.0, 0.0
        for order in range(orders[customer], orders[customer + 1]):
            value = 0.0
            for line in range(lines[order], lines[order + 1]):
                value += price[line] * quantity[line]
            total, most = total + value, max(most, value)
        spent[customer], largest[customer] = total, most
    return spent, largest


def roll_up_awkward(customers):
    lines = customers.orders.lines
    orders = ak.sum(lines.price * lines.quantity, axis=-1)
    return ak.sum(orders, axis=-1), ak.max(orders, axis=-1, initial=0.0, mask_identity=False)


def roll_up(rng, scale):
    orders = offsets(rng, int(400_000 * scale), 5)
    lines = offsets(rng, orders[-1], 5)
    price, quantity = rng.uniform(1, 100, lines[-1]), rng.integers(1, 9, lines[-1]).astype(float)
    table = pa.table(
        {"orders": records(orders, lines=records(lines, price=price, quantity=quantity))}
    )
    inner = ak.unflatten(ak.zip({"price": price, "quantity": quantity}), np.diff(lines))
    nested = ak.Array({"orders": ak.unflatten(ak.Array({"lines": inner}), np.diff(orders))})
    return Contest(
        f"{len(price):,} lines",
        lambda: roll_up_kernel(table),
        {
            "Numba": lambda: roll_up_numba(orders, lines, price, quantity),
            "Awkward": lambda: roll_up_awkward(nested),
        },
    )


CONTESTS = {"review": review, "life": life, "tax": tax, "roll-up": roll_up, **features.CONTESTS}


def flat(result):
    return np.asarray(result.flatten() if isinstance(result, pa.ListArray) else result)


def extra_memory(kernel):
    """The most that a call holds beyond its results."""
    tracemalloc.start()
    results = kernel()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del results
    return peak - kept


def measure(name, contest):
    began = time.perf_counter()
    answers = contest.kernel()
    first_call = time.perf_counter() - began
    for peer in contest.peers.values():
        for ours, theirs in zip(answers, peer(), strict=True):
            np.testing.assert_allclose(flat(ours), flat(theirs), rtol=1e-6)
    seconds = race({"kernel": contest.kernel, **contest.peers})
    ours, extra = seconds.pop("kernel"), extra_memory(contest.kernel)
    for peer, theirs in seconds.items():
        times = f"{ours * 1e3:.2f}", peer, f"{theirs * 1e3:.2f}", f"{theirs / ours:.2f}x"
        yield name, contest.size, *times, f"{first_call - ours:.2f}", f"{extra / 1e3:.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="a share of the full sizes")
    parser.add_argument("--only", choices=CONTESTS, action="append")
    settings, rng = parser.parse_args(), np.random.default_rng(0)
    one_core(lambda x: x + 1)(np.zeros(1))  # imports the compiler
    header = ["program", "size", "kernel, ms", "peer", "peer, ms", "speed-up"]
    names = settings.only or CONTESTS
    print_table(
        [*header, "compile, s", "temporaries, kB"],
        (row for name in names for row in measure(name, CONTESTS[name](rng, settings.scale))),
    )


if __name__ == "__main__":
    main()
