"""Each encoding that the manual names is found, however little or odd the text."""

import io

import pytest

from bitgrove.cli.files.text import decoded_blocks
from bitgrove.errors import InputError

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
WESTERN = [
    "x_1;x_2;x_3\n0;;£5\n",
    "f0\tf1\tf2\r\n0\t?\t½\r\n",
    "0,-1e-3,ÅÄÖ\n",
    "1,café €",
    "0|-106.05|É\n",
]
OTHERS = ["f0;f1\n?;✓\n-137.33;Lima\n", "编号\t城市\n1\t上海\n", "id,town\r1,Тверь 😀\r"]


def read(data):
    notes = []
    return "".join(decoded_blocks(io.BytesIO(data), None, notes.append)), len(notes)


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_a_small_table_is_read_and_only_windows_1252_has_a_note(encoding):
    for text in WESTERN + OTHERS * (encoding in UNICODE):
        assert read(text.encode(encoding)) == (text, encoding == "cp1252")


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_the_first_accent_may_come_late_or_at_the_end_of_a_block(monkeypatch, encoding):
    monkeypatch.setattr("bitgrove.cli.files.text.BLOCK_BYTES", 64)
    for length in range(140):
        text = f"id,town\n1,{'a' * length}{'é€😀' if encoding in UNICODE else 'é€'}\n2,Oslo\n"
        assert read(text.encode(encoding)) == (text, encoding == "cp1252")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a,b\n1,\x81\n", "line 2: the text is not valid utf-8; name its encoding"),
        (b"a,b\n1,x\0y\n", "line 2: this is not text"),
    ],
)
def test_bytes_that_fit_no_encoding_are_refused_at_their_line(data, message):
    with pytest.raises(InputError, match=message):
        read(data)
