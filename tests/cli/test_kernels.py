import datetime
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bitgrove as bg
from tests.serving.sources import FRAME, ROWS, source

ORDERS = [
    {"id": "007", "day": datetime.date(2026, 3, 2), "lines": [{"price": 1.5, "n": 2}]},
    {"id": "008", "day": datetime.date(2026, 3, 8), "lines": []},
    {"id": "009", "day": None, "lines": [{"price": 2.0, "n": 1}, {"price": 3.0, "n": 1}]},
]


@pytest.fixture
def review(command):
    model = bg.compile(source("xgboost"))

    @bg.kernel
    def review(row, limit=0.5):
        risk = model.predict_proba(row)[..., 1]
        return {"risk": risk, "verdict": bg.where(risk > limit, "stop", row.town)}

    review.save("review.bitgrove", ROWS[0])
    return review


@pytest.mark.parametrize(
    "write",
    [
        lambda frame: frame.to_csv("data", index=False),
        lambda frame: frame.to_csv("data", index=False, sep=";", decimal=",", encoding="utf-16"),
        lambda frame: frame.rename(columns=str.upper).iloc[:, ::-1].to_csv("data"),
        lambda frame: Path("data").write_text("\n".join(map(json.dumps, frame.to_dict("records")))),
        lambda frame: frame.to_parquet("data"),
    ],
)
def test_every_format_gives_the_kernels_own_results(command, review, write):
    write(frame := FRAME[FRAME.town != ""])
    command("predict", "review.bitgrove", "data", "-o", "out.parquet")
    assert pq.read_table("out.parquet").to_pydict() == {
        k: x.tolist() for k, x in review(frame).items()
    }


def test_nested_data_comes_in_and_goes_out_as_json_lines(command):
    @bg.kernel
    def shares(orders):
        cost = orders.lines.price * orders.lines.n
        return {"share": cost / cost.sum(), "weekday": orders.day.dt.weekday}

    shares.save("shares", pa.array(ORDERS))
    text = "\n".join(json.dumps(order, default=str) for order in ORDERS)
    Path("data").write_text(text.replace("2.0", "2"))
    lines = command("predict", "shares", "data", "--keep", "id", "--format", "jsonl").text
    assert [*map(json.loads, lines.splitlines())] == [
        {"id": "007", "share": [1.0], "weekday": 0},
        {"id": "008", "share": [], "weekday": 6},
        {"id": "009", "share": [0.4, 0.6], "weekday": None},
    ]
    assert "write Parquet or jsonl" in command("predict", "shares", "data").refusal


def test_a_kernel_of_groups_reads_all_the_parts_at_once(command):
    @bg.kernel
    def totals(shop, debt):
        shops = bg.group_by({"debt": debt}, shop=shop)
        return {"shop": shops.shop, "debt": shops.debt.sum()}

    totals.save("totals", ["a"], [1.0])
    (
        Path("a.csv").write_text("shop,debt\nx,1\ny,2\n"),
        Path("b.csv").write_text("shop,debt\nx,4.5\n"),
    )
    done = command("predict", "totals", "a.csv", "b.csv")
    assert done.text == "shop,debt\nx,5.5\ny,2\n" and "all are read at once" in done.err
    assert (
        "no column can be kept"
        in command("predict", "totals", "a.csv", "b.csv", "--keep", "debt").err
    )


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (
            "age,debt,town,shop\n30,much,Oslo,1\n",
            [],
            "data: line 2, column 'debt': 'much' is not a number",
        ),
        (
            "age,debt,town,shop\n30,1,Oslo,1\n30.5,1,Oslo,1\n",
            [],
            "line 3, column 'age': 30.5 is not int64",
        ),
        ("age,debt,shop\n30,1,1\n", [], "there is no column 'town'"),
        ("age,debt,town,shop\n30,1,Nowhere,1\n", [], "a category that was not seen"),
        (
            "age,debt,town,shop\n",
            ["--proba"],
            "holds a kernel, and --raw or --proba is for a model",
        ),
    ],
)
def test_faults_are_named(command, review, content, options, cause):
    Path("data").write_text(content)
    assert cause in command("predict", "review.bitgrove", "data", *options).refusal


def test_a_file_of_no_rows_gives_only_a_header(command, review):
    Path("data").write_text("age,debt,town,shop\n")
    assert command("predict", "review.bitgrove", "data").text == "risk,verdict\n"


def test_the_other_commands_use_the_types_that_it_was_saved_for(command, review):
    assert (
        "row: {age: int64, debt: float64, town: str, shop: int64}"
        in command("info", "review.bitgrove").text
    )
    assert "1 row" in command("explain", "review.bitgrove").text
    command("export", "review.bitgrove", "-o", "native", "--prefix", "review")
    assert "const char *row_town;" in Path("native/review.h").read_text()
    assert "this command takes a model" in command("compile", "review.bitgrove").refusal


def test_a_new_category_may_be_missing(command):
    source("xgboost").save_model("towns.json")
    Path("data").write_text("age,debt,town,shop\n30,1,Nowhere,1\n30,1,NA,1\n")
    assert "Nowhere" in command("predict", "towns.json", "data").refusal
    _, new, missing = command(
        "predict", "towns.json", "data", "--unseen-as-missing"
    ).text.splitlines()
    assert new == missing
