import pytest

from bitgrove import Error, Options


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("cpu", 3),
        ("strategy", "fastest"),
        ("block_rows", 100),
        ("block_rows", 16),
        ("block_rows", 2**17),
        ("block_rows", 64.0),
        ("gathers", "yes"),
        ("passes", ["cse"]),
    ],
)
def test_bad_values_are_refused_by_name(name, value):
    with pytest.raises(Error, match=name) as caught:
        Options(**{name: value})
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize(
    "text",
    [
        "[cse]\nenabled = false",
        '"cse.enabled" = false',
        '\ufeff {"cse": {"enabled": false}}',
        '{"cse.enabled": false}',
    ],
)
def test_pass_settings_from_a_file(tmp_path, text):
    (tmp_path / "passes").write_text(text, "utf-8")
    assert Options(passes=tmp_path / "passes") == Options(passes={"cse.enabled": False})


def test_bad_files(tmp_path):
    (tmp_path / "broken").write_text("{")
    for name, builtin in {"absent": FileNotFoundError, ".": OSError, "broken": ValueError}.items():
        with pytest.raises(builtin) as caught:
            Options(passes=tmp_path / name)
        assert isinstance(caught.value, Error)


def test_options_are_values():
    settings = {"cse.enabled": False}
    options = Options(strategy="walk", passes=settings)
    settings.clear()
    assert {options} == {Options(strategy="walk", passes={"cse": {"enabled": False}})}
