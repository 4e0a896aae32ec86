"""Seeded random kernels, with data for them."""

import random
from contextlib import suppress

import numpy as np
import pyarrow as pa

import bitgrove as bg
from bitgrove.errors import Error
from tests.models import random_model

DTYPES = ["uint8", "int16", "int32", "int64", "uint64", "float32", "float64", "bool"]
KINDS = ["unary", "where", "other", *["binary"] * 3, *["reduce", "shift", "other"] * 2]
UNARY = [np.negative, np.abs, np.sqrt, np.exp, np.floor, np.sign, np.invert, np.isnan, np.square]
BINARY = [
    *(np.add, np.subtract, np.multiply) * 2,
    *(np.divide, np.floor_divide, np.remainder, np.minimum, np.maximum, np.less, np.equal),
    *(np.greater_equal, np.bitwise_and, np.bitwise_xor, np.left_shift, np.logical_or),
]

_MODEL, _, _ = random_model(features=3, trees=2, depth=2)


def random_data(seed):
    rng = np.random.default_rng(seed)

    def numbers(*shape):
        return (rng.integers(-6, 20, shape) / 2).astype(np.float64).clip(0 if seed % 2 else -9)

    def typed(*shape):
        values, dtype = numbers(*shape), rng.choice(DTYPES)
        return (np.abs(values) if dtype[0] == "u" else values).astype(dtype)

    def column(n):
        return pa.array(typed(n), mask=rng.random(n) < rng.choice([0, 0, 0.3]))

    def lists(n, longest, fields):
        offsets = np.cumsum([0, *rng.integers(0, longest, n)]).astype(np.int32)
        made = fields(offsets[-1])
        return pa.ListArray.from_arrays(
            offsets, pa.StructArray.from_arrays([*made.values()], [*made])
        )

    def orders(n):
        return {"b": column(n), "lines": lists(n, 12, lambda m: {"c": column(m), "d": column(m)})}

    rows = int(rng.choice([0, 1, 3, 6, 6]))
    names = pa.array(rng.choice(["x", "y", "z"], rows + 1).tolist(), pa.string())
    table = pa.table({"a": column(rows + 1), "name": names, "orders": lists(rows + 1, 4, orders)})
    cut = int(rng.integers(1, rows + 2))
    grid = typed(*rng.choice([(1, 2, 3), (3, 4, 2), (2, 2, 37), (4, 1, 9), (2, 0, 3)]))
    layouts = [
        grid,
        np.asfortranarray(grid),
        grid[:, ::-1],
        grid.swapaxes(0, 1).copy().swapaxes(0, 1),
    ]
    return {
        "table": pa.concat_tables([table[1:cut], table[cut:]]),
        "flat": typed(rows),
        "grid": layouts[rng.integers(len(layouts))],
        "scalar": 1.5,
    }


@bg.kernel
def _fragment(x, y):
    return {"same": bg.where(x > y, x, y), "other": y * 2}


@bg.kernel
def _centred(x):
    return x - _fragment(x=x, y=1)["same"].mean()


def random_function(seed, steps=14, on_lists=False):
    def function(table, flat, grid, scalar):
        rng, lines = random.Random(seed), table.orders.lines
        pools = [[table.a, flat, table.orders.b, lines.c, lines.d, table.name < "y"], [grid, grid]]
        pool, made = [scalar, *rng.choice(pools)], []

        def pick():
            return rng.choice([*pool, *made[-3:] * 3])

        while len(made) < steps:
            with suppress(Error):  # the operands did not suit the operation
                made.append((_list_step if on_lists and rng.random() < 0.6 else _step)(rng, pick))
                pool.append(made[-1])
        return (*made[-3:], rng.choice(made))

    return function


def _step(rng, pick):
    x = pick()
    axis = rng.choice([-1, -1, *range(x.ndim)])
    other = rng.choice([pick, pick, lambda: rng.choice([0, 1, 3, 0.5])])()
    match rng.choice(KINDS):
        case "unary":
            return rng.choice([*UNARY, lambda x: x.astype(rng.choice(DTYPES))])(x)
        case "binary":
            return rng.choice(BINARY)(x, other)
        case "where":
            return bg.where(pick() > 2, x, other)
        case "reduce":
            reducer = rng.choice(
                [bg.sum, bg.sum, bg.min, bg.max, bg.mean, bg.count, bg.any, bg.all]
            )
            axes = rng.choice([axis, axis, axis, None, (-2, -1), (0, -1)])
            return reducer(x, axes, where=rng.choice([None, None, pick() > 1]))
        case "shift":
            mode, fill = rng.choice(["fill", "clamp", "wrap"]), rng.choice([0, 0, 7, None, other])
            return x.shift(
                rng.choice([1, 1, -1, -1, 2, -3, 0, 40]), axis, mode=mode, fill_value=fill
            )
    return rng.choice(
        [
            lambda: bg.index(x, axis) + bg.size(x, axis),
            lambda: x.take(pick().astype("int16") % 5 - 1, axis, fill_value=other),
            lambda: x.fill_null(other),
            lambda: bg.stack([x, other, 2]),
            lambda: bg.max([x, other]),
            lambda: bg.stack([other, x])[..., 1],
            lambda: bg.cross(x) * x if x.ndim == 1 else x,
            lambda: bg.outer(x) + other,
            lambda: _fragment(x=x, y=pick())[rng.choice(["same", "other"])],
            lambda: _centred(x=x),
            lambda: _MODEL.predict([x, other, pick()]),
            lambda: bg.broadcast(other, x) * 2,
        ]
    )()


def _list_step(rng, pick):
    x, other, descending = pick(), pick(), rng.random() < 0.5
    axis = rng.choice([-1, -1, -1, *range(x.ndim)])

    def one_of(names):
        return getattr(x, rng.choice(names.split()))

    def rolling(**by):
        summary = rng.choice(["sum", "mean", "min", "max", "std", "count"])
        return getattr(x, f"rolling_{summary}")(rng.choice([1, 3, 9, 20]), **by, axis=axis)

    def grouped():
        groups = bg.group_by({"x": x}, other.astype("int16") % 3)
        return rng.choice([bg.ungroup, lambda x: x])(_list_step(rng, lambda: groups.x))

    step = rng.choice([np.add, np.maximum, lambda *both: _MODEL.predict([*both, 1])])

    return rng.choice(
        [
            lambda: one_of("cumsum cumprod cummin cummax forward_fill")(axis),
            lambda: one_of("std var median argmin argmax")(axis),
            lambda: one_of("sort argsort rank")(axis=axis, descending=descending),
            lambda: x.diff(rng.choice([1, 2]), axis) + x.ewm_mean(0.25, axis=axis),
            lambda: x.quantile(0.3, axis, where=other > 1),
            rolling,
            lambda: rolling(by=bg.index(x, axis) * 2 // 3),
            lambda: x.top_k(2, by=other),
            lambda: bg.cross(x) * x,
            lambda: x.filter(other > 2),
            lambda: x[..., rng.choice([slice(1, None), slice(None, -1), slice(None, None, -2)])],
            lambda: bg.iterate(lambda state: state / 2 + other, x * 1.0, rng.choice([0, 3])),
            lambda: bg.scan(step, 0.0, x, axis),
            *[grouped] * 3,
        ]
    )()
