"""CSV as people save it gives the clean file's answers, or a message that says where and why."""

import csv
import gzip
from dataclasses import replace
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest

import bitgrove as bg
from tests.cli.support import FEATURES, expected, table, target


def text(frame=None, **settings):
    return (table() if frame is None else frame).to_csv(**{"index": False, **settings})


def with_line(number, line, **settings):
    lines = text(**settings).splitlines(keepends=True)
    return "".join([*lines[: number - 1], line + "\n", *lines[number - 1 :]])


def grouped(marks):
    amounts = table()["net amount"].map("{:,.2f}".format)
    return table().assign(**{"net amount": amounts.str.translate(str.maketrans(",.", marks))})


def missing_as(word):
    return text(table().assign(rate=table()["rate"].astype(object).fillna(word)))


SAME = {
    "semicolons": lambda: text(sep=";"),
    "tabs": lambda: text(sep="\t"),
    "bars": lambda: text(sep="|"),
    "spaces after commas": lambda: text().replace(",", ", "),
    "declared separator": lambda: "sep=;\n" + text(sep=";"),
    "decimal commas": lambda: text(sep=";", decimal=","),
    "quoted decimal commas": lambda: text(decimal=","),
    "thousands": lambda: text(grouped(",.")),
    "thousands by points": lambda: text(grouped(".,"), sep=";", decimal=","),
    "thousands by spaces": lambda: text(grouped("\u00a0,"), sep=";", decimal=","),
    "true minus": lambda: text().replace("-", "\u2212"),
    "all quoted": lambda: text(quoting=csv.QUOTE_ALL),
    "BOM": lambda: text().encode("utf-8-sig"),
    "UTF-16": lambda: text(sep="\t", lineterminator="\r\n").encode("utf-16"),
    "UTF-16 with no mark": lambda: text().encode("utf-16-be"),
    "Windows-1252": lambda: text(table().assign(note="café €")).encode("cp1252"),
    "gzip": lambda: gzip.compress(text().encode()),
    "CRLF": lambda: text(lineterminator="\r\n"),
    "CR": lambda: text(lineterminator="\r"),
    "no last line end": lambda: text().rstrip(),
    "title": lambda: "Sales, by town\nExported 2024-01-31\n\n" + text(),
    "title as wide as the table": lambda: "Sales,,,\n,,,\n" + text(),
    "a line under the header": lambda: with_line(2, "--,----------,----,----"),
    "blank lines": lambda: with_line(9, "\n  ") + "\n\n",
    "blank rows": lambda: with_line(9, ",,,") + ",,,\n",
    "trailing separators": lambda: text().replace("\n", ",\n"),
    "header's case and spaces": lambda: text(header=["ID", "Net_Amount", " RATE ", "Town"]),
    "reordered": lambda: text(table().iloc[:, ::-1]),
    "an index and more columns": lambda: text(table().assign(note='a, "b"\nc'), index=True),
    **{
        f"missing as {word}": lambda word=word: missing_as(word)
        for word in ("NA", "N/A", "#N/A", "NaN", "null", "None", "\\N", "?", "-", " ")
    },
}

REFUSED = {
    "a word": (with_line(5, "x,12,high,Oslo"), "line 5, column 3 ('rate'): 'high' is not a number"),
    "a unit": (with_line(5, "x,$12,1,Oslo"), "line 5, column 2 ('net amount'): '$12' is not a"),
    "a percentage": (with_line(5, "x,12,5%,Oslo"), "line 5, column 3 ('rate'): '5%' is not a"),
    "two decimal marks": (with_line(5, 'x,"1,5",1,Oslo'), "'1,5' is not a number in a file with"),
    "a doubtful mark": ("net amount;rate;town\n1.234;1;Oslo\n", "line 2, column 1 ('net amount')"),
    "a short row": (with_line(7, "x,12"), "line 7: it has 2 cells, where 4 are expected"),
    "a long row": (with_line(7, "x,12,5,1,Oslo"), "line 7: it has 5 cells, where 4 are expected"),
    "a second header": (with_line(7, "id,net amount,rate,town"), "line 7, column 2"),
    "an open quote": (with_line(7, '"x,12,1,Oslo'), "line 7: a quote is never closed"),
    "after a cell of two lines": (with_line(3, '"a\nb",1,1,NA\nx,1,z,NA'), "line 5, column 3"),
    "a new category": (
        with_line(5, "x,1,1,Rome"),
        "line 5, column 4 ('town'): 'Rome' is not among",
    ),
    "a lost column": (text(table().drop(columns="rate")), "there is no column 'rate'"),
    "a column twice": (text(table().assign(x=1)).replace(",x", ",rate"), "columns 3 and 5 could"),
    "nothing": ("", "there is no data"),
    "a spreadsheet": ("PK\x03\x04", "save the table as CSV"),
    "LibSVM": ("# made by hand\n0\n1 qid:3 1:0.5 7:-1e3 # first\n", "it is LibSVM text"),
    "a JSON array": ('[\n  {"rate": 1}\n]', "it is a JSON array"),
    "JSON under a comment": ('// by night\n{"rate": 1}\n', "line 1, character 1"),
    "binary": ("\0\1\2\0\0\0\7", "line 1: this is not text"),
}


def write(content):
    Path("data.csv").write_bytes(content.encode() if isinstance(content, str) else content)


@pytest.mark.parametrize("name", SAME)
def test_a_variant_gives_the_clean_files_answers(command, name):
    write(SAME[name]())
    frame = command("predict", "model.json", "data.csv", "--keep", "id").frame
    assert [*frame.iloc[:, 0]] == [*table()["id"]]
    np.testing.assert_array_equal(frame["prediction"], expected())


@pytest.mark.parametrize("name", REFUSED)
def test_a_fault_is_named_with_its_place(command, name):
    content, message = REFUSED[name]
    write(content)
    assert message in command("predict", "model.json", "data.csv", "-o", "out.csv").refusal
    assert not Path("out.csv").exists()


def test_a_row_of_totals_is_pointed_out(command):
    assert command("predict", "model.json", "data.csv").err == ""
    write(text(table()) + "Total,123,4,\n")
    outcome = command("predict", "model.json", "data.csv")
    assert (len(outcome.frame), "line 202 looks like a total" in outcome.err) == (201, True)


def test_a_row_of_units_is_pointed_out(command):
    write(with_line(2, "number,-,\u2013,-"))
    outcome = command("predict", "model.json", "data.csv")
    assert (len(outcome.frame), "line 2 has no values and may be" in outcome.err) == (201, True)


def test_records_and_characters_may_straddle_blocks(command, monkeypatch):
    monkeypatch.setattr("bitgrove.cli.files.text.BLOCK_BYTES", 211)
    notes = table().assign(note='é "€"\r\n,')
    write(text(notes, lineterminator="\r\n"))
    frame = command("predict", "model.json", "data.csv", "--keep", "note").frame
    assert [*frame["note"]] == [*notes["note"]]
    np.testing.assert_array_equal(frame["prediction"], expected())
    write(with_line(150, "x,1,z,NA"))
    assert (
        "line 150, column 3" in command("predict", "model.json", "data.csv", "-o", "x.csv").refusal
    )


def test_options_settle_what_is_ambiguous(command):
    def answers(*options):
        return [*command("predict", "model.json", "data.csv", *options).frame["prediction"]]

    write("net amount,rate,town\n1234,1,Oslo\n1.234,1,Oslo\n")
    large, small = answers()
    assert large != small
    write("net amount;rate;town\n1.234;1;Oslo\n")
    assert (answers("--decimal", ","), answers("--decimal", ".")) == ([large], [small])
    write("net amount,rate,town\n,,\n1234,1,Oslo\n")
    assert "line 2: all cells are empty" in command("predict", "model.json", "data.csv").refusal
    assert answers("--empty-rows", "skip") == answers("--empty-rows", "score")[1:] == [large]
    write("Oslo:1:1234\n")
    assert answers("--separator", ":", "--no-header", "--features", "3,2,1") == [large]


def test_categories_beyond_ascii_in_any_encoding(command):
    towns = table()["town"].cat.rename_categories({"Lima": "Тверь"})
    frame = table()[FEATURES].assign(town=towns)
    booster = lightgbm.LGBMRegressor(n_estimators=5, min_child_samples=3, verbose=-1)
    booster.set_params(min_data_per_group=3).fit(frame, target()).booster_.save_model("model.txt")
    write(text(frame).encode("cp1251"))
    outcome = command("predict", "model.txt", "data.csv", "--encoding", "cp1251")
    np.testing.assert_array_equal(outcome.frame["prediction"], booster.predict(frame))
    notes = command("predict", "model.txt", "data.csv").err
    assert "see --encoding" in notes
    assert "('town') has categories that are new to the model" in notes


def test_a_category_called_na_is_not_missing(command):
    write("net amount,rate,town\n1,1,NA\n1,1,\n")
    named, missing = command("predict", "model.json", "data.csv").frame["prediction"]
    assert named != missing


def test_words_are_refused_where_the_models_list_is_damaged(command):
    trained = bg.compile("model.json").trained
    bg.Model(replace(trained, categories={2: None})).save("damaged.bitgrove")
    write("net amount,rate,town\n1,1,2\n1,1,NA\n")
    refusal = command("predict", "damaged.bitgrove", "data.csv").refusal
    assert "line 3, column 3 ('town'): 'NA' cannot be looked up" in refusal


def test_kept_text_comes_out_as_it_went_in(command):
    ids = ["007", "1e5", "NA", "", " a ", 'say "hi", twice', "two\nlines", "=1+1", "-3.5", "Zoë"]
    write(text(table()[: len(ids)].assign(id=ids)))
    outcome = command("predict", "model.json", "data.csv", "--keep", "id")
    assert [*outcome.frame["id"]] == ids
    assert "a spreadsheet would run '=1+1'" in outcome.err
    command("predict", "model.json", "data.csv", "--keep", "id", "-o", "out.parquet")
    assert [*pd.read_parquet("out.parquet")["id"]] == ids
    escaped = command("predict", "model.json", "data.csv", "--keep", "id", "--escape-formulas")
    assert [*escaped.frame["id"]] == [each.replace("=", "'=") for each in ids]
