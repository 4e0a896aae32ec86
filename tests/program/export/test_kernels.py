import ctypes
import re
import shutil

import numpy as np
import pyarrow as pa
import pytest

import bitgrove as bg
from tests.language.engines import plain
from tests.program.export.test_text import calibrated, run_c

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


def test_a_c_program_runs_a_kernel_with_a_calibrated_pipeline(tmp_path):
    model = bg.compile(calibrated())

    @bg.kernel
    def orders(rows, limit):
        debt = rows.prices.sum()
        row = {"age": rows.age, "debt": debt, "town": rows.town, "shop": 1}
        risk = model.predict_proba(row)[..., 1]
        return {
            "share": rows.prices / debt,
            "risk": risk,
            "verdict": bg.where(risk > limit, "stop", rows.town),
        }

    rows = [
        {"town": "Lima", "age": 30, "prices": [1.5, 2.5]},
        {"town": "Nowhere", "age": 50, "prices": []},
        {"town": "Lima", "age": 70, "prices": [-8.0]},
    ]
    orders.save(tmp_path / "saved", rows, 0.5)
    bg.load(tmp_path / "saved").export(tmp_path, pa.array(rows), 0.5, prefix="orders")
    *lines, broken, null = run_c("orders.c", tmp_path)
    shares, risks, verdicts = zip(*map(str.split, lines), strict=True)
    expected = plain(orders(rows, 0.5))
    assert [*map(float.fromhex, shares)] == [0.375, 0.625, 1.0]
    assert ([*map(float.fromhex, risks)], [*verdicts]) == (expected["risk"], expected["verdict"])
    assert {*verdicts} > {"stop"}
    assert (broken, null) == (
        "rows_prices_offsets must ascend",
        "rows_prices_offsets is a null pointer",
    )


def call(kernel, folder, example, arguments, results):
    """Fills the structs by their members' names. Gives the error's text, if there is one."""
    _, header, library = kernel.export(folder, *example)
    library, structs = (
        ctypes.CDLL(str(library)),
        re.findall(r"typedef struct {(.*?)}", header.read_text(), re.S),
    )
    words = [
        np.array(
            [word(values[name]) for name in re.findall(r"(\w+);(?: /.*)?\n", struct)], np.int64
        )
        for struct, values in zip(structs, (arguments, results), strict=True)
    ]
    status = library.kernel_run(*(ctypes.c_void_p(each.ctypes.data) for each in words))
    library.kernel_error.restype = ctypes.c_char_p
    return library.kernel_error(status).decode() if status else None


def word(value):
    if isinstance(value, np.ndarray):
        return value.ctypes.data
    return np.float64(value).view(np.int64) if isinstance(value, float) else value


def test_groups_windows_and_whole_totals(tmp_path):
    @bg.kernel
    def features(t):
        cards = bg.group_by(t, t.card)
        own = cards.amount.cumsum(), cards.amount.rolling_mean(3), cards.amount.rank()
        return *bg.ungroup(own), t.amount / t.amount.sum(), t.amount.filter(t.amount > 1).mean()

    rng = np.random.default_rng(0)
    table = {"card": rng.integers(300, size=10_000), "amount": rng.normal(size=10_000)}
    expected = features(pa.table(table))
    results = {f"result_{k}": np.zeros_like(x) for k, x in enumerate(expected)}
    arguments = {"n_t": 10_000, "t_card": table["card"], "t_amount": table["amount"]}
    assert call(features, tmp_path, (), arguments, results) is None
    assert plain((*results.values(),)) == plain(expected)


def test_nulls_rectangles_equal_results_and_names_that_c_lacks(tmp_path):
    @bg.kernel
    def kernel(t, grid):
        centred = grid - grid.mean(axis=0)
        return {"int": t["é */"] + 1, "one": centred, "two": centred}

    example = pa.table({"é */": [1.0, None, 3.0]}), np.asfortranarray(np.arange(6.0).reshape(2, 3))
    arguments = {"n_t": 3, "t": np.array([1.0, 0, 3]), "t_valid": np.array([5], "u1")}
    arguments |= {"n_grid": 2, "n_grid_": 3, "grid": np.arange(6.0)}
    results = {
        "int_": np.zeros(3),
        "int_valid": np.zeros(3, "u1"),
        "one": np.zeros(6),
        "two": np.zeros(6),
    }
    assert call(kernel, tmp_path, example, arguments, results) is None
    centred = [-1.5] * 3 + [1.5] * 3
    assert plain(results) == {
        "int_": [2, 0, 4],
        "int_valid": [1, 0, 1],
        "one": centred,
        "two": centred,
    }


def test_a_fault_at_the_call_is_a_status(tmp_path):
    kernel = bg.kernel(lambda x, at: x[at] @ np.ones(2))
    arguments = {"n_x": 3, "n_x_": 2, "x": np.ones(6), "at": 3}
    example, results = (np.ones((3, 2)), 0), {"result": np.zeros(1)}
    assert "out of range" in call(kernel, tmp_path / "a", example, arguments, results)
    assert "differ in length" in call(
        kernel, tmp_path / "b", example, arguments | {"n_x_": 1}, results
    )


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda t: t.x.top_k(t.x.count() - 1), "cannot know how long"),
        (lambda t: t.town < "m", "orders strings"),
        (lambda t: t.unknown + 1, "no value to tell its type by"),
    ],
)
def test_what_c_cannot_take_is_refused_by_name(function, cause, tmp_path):
    with pytest.raises(bg.Error, match=cause):
        bg.kernel(function).export(tmp_path, [{"x": 1.0, "town": "a", "unknown": None}])
    assert not any(tmp_path.iterdir())
