import datetime
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.cli.support import expected, table


def objects():
    return table().astype(object).where(table().notna(), None).to_dict("records")


def text(rows=None, **settings):
    return "".join(json.dumps(row, **settings) + "\n" for row in rows or objects())


def with_line(number, line):
    lines = text().splitlines()
    return "\n".join([*lines[: number - 1], line, *lines[number - 1 :]])


def with_rate(spell):
    return text([row | {"rate": spell(row["rate"])} for row in objects()])


def write(content):
    Path("data").write_bytes(content.encode() if isinstance(content, str) else content)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("bitgrove.cli.files.text.BLOCK_BYTES", 996)
    monkeypatch.setattr("bitgrove.cli.files.json_lines._SAMPLE", 2)


SAME = {
    "nulls left out": lambda: text([{k: v for k, v in x.items() if v} for x in objects()]),
    "keys in any order": lambda: text([dict(sorted(x.items())[::-1]) for x in objects()]),
    "keys in capitals": lambda: text().replace('"rate"', '"Rate"'),
    "NaN": lambda: with_rate(lambda x: np.nan if x is None else x),
    "NA among numbers": lambda: with_rate(lambda x: "NA" if x is None else x),
    "quoted numbers": lambda: with_rate(lambda x: x and str(x)),
    "other keys of any type": lambda: text(
        [row | {"x": [1, "a", {}][at % 3], f"k{at}": 1} for at, row in enumerate(objects())]
    ),
    "blank lines and indents": lambda: "\n " + text().replace("\n", "\n\n\t"),
    "CRLF": lambda: text().replace("\n", "\r\n"),
    "CR": lambda: text().replace("\n", "\r"),
    "BOM": lambda: text().rstrip().encode("utf-8-sig"),
    "UTF-16": lambda: text().encode("utf-16"),
}

REFUSED = {
    "cut short": (text()[:-20], "line 200, character"),
    "a broken line": (with_line(150, '{"rate": 1,, }'), "line 150, character 12: Expecting"),
    "two on a line": (with_line(150, "{} {}"), "line 150, character 4: Extra data"),
    "no object": (with_line(150, "null"), "line 150: 'null' is not a JSON object"),
    "indented": (text(indent=1), "line 1, character 2: Expecting property name"),
    "a word": (with_line(150, '\n{"rate": "high"}'), "line 151, column 3 ('rate'): 'high' is not"),
    "a list": (with_line(150, '{"rate": [1]}'), "line 150, column 3 ('rate'): '[1]' is not a"),
    "too deep": ('{"rate":' + "[" * 10**5, "line 1: it nests too deeply"),
    "no keys": ("{}\n", "its objects have no keys"),
}


@pytest.mark.parametrize("name", SAME)
def test_a_variant_gives_the_clean_files_answers(command, name):
    write(SAME[name]())
    frame = command("predict", "model.json", "data", "--keep", "id").frame
    assert [*frame["id"]] == [*table()["id"]]
    np.testing.assert_array_equal(frame["prediction"], expected())


@pytest.mark.parametrize("name", REFUSED)
def test_a_fault_is_named_with_its_line(command, name):
    content, message = REFUSED[name]
    write(content)
    assert f"data: {message}" in command("predict", "model.json", "data", "-o", "x.csv").refusal
    assert not Path("x.csv").exists()


def test_a_part_may_lack_a_key(command):
    rows = objects()
    Path("a").write_text(text([{k: v for k, v in rows[3].items() if k != "rate"}]))
    Path("b").write_text(text(rows))
    outcome = command("predict", "model.json", "a", "b")
    np.testing.assert_array_equal(outcome.frame["prediction"], [expected()[3], *expected()])
    assert outcome.err == "bitgrove: note: a: no line has a value for 'rate'\n"


def test_kept_values_come_out_as_they_went_in(command):
    more = {"day": "2024-01-31", "big": 2**63 - 1, "say": '=é"\n\x00', "whole": 2.0, "on": True}
    rows = [
        row | more | {"tree": {"a": [at]} | ({"late": "x"} if at > 150 else {})}
        for at, row in enumerate(objects())
    ]
    write(text(rows))
    keep = ",".join([*more, "rate", "tree"])
    out = command("predict", "model.json", "data", "--keep", keep, "--format", "jsonl").text
    out = [*map(json.loads, out.splitlines())]
    assert [repr([row[key] for key in more]) for row in out] == [repr([*more.values()])] * 200
    assert [row["rate"] for row in out] == [row["rate"] for row in rows]
    assert (out[0]["tree"], out[-1]["tree"]) == (rows[0]["tree"], rows[-1]["tree"])
    np.testing.assert_array_equal([row["prediction"] for row in out], expected())
    refusal = command("predict", "model.json", "data", "--keep", "tree", "-o", "x.parquet").refusal
    assert "column 'tree' holds struct<a: list<item: int64>, late: string>, but began" in refusal


def test_an_id_beyond_64_bits_keeps_its_digits(command):
    write(text([row | {"id": 2**64 + at} for at, row in enumerate(objects())]))
    ids = command("predict", "model.json", "data", "--keep", "id").frame["id"]
    assert [*map(int, ids)] == [2**64 + at for at in range(200)]


def test_what_json_cannot_spell(command):
    odd = {"x": [np.inf], "xs": [[np.nan, 1.0]], "day": [datetime.date(2024, 1, 31)], "raw": [b""]}
    pq.write_table(pa.table({key: [value] for key, value in objects()[0].items()} | odd), "data")
    command("predict", "model.json", "data", "--keep", "x,xs,day", "-o", "out.ndjson")
    assert Path("out.ndjson").read_text().startswith('{"x":null,"xs":[null,1.0],"day":"2024-01-31"')
    outcome = command("predict", "model.json", "data", "--keep", "raw", "-o", "out.jsonl")
    assert "'raw' holds binary" in outcome.refusal
