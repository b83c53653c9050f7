import pytest

from impasto.core.errors import ImpastoError
from impasto.data.files import read_json, read_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_json_is_read_as_editors_save_it(tmp_path, encoding):
    (tmp_path / "a.json").write_bytes('{\r\n"café": [1.5]\r\n}\r\n'.encode(encoding))
    assert read_json(tmp_path / "a.json") == {"café": [1.5]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{\n"a": 1,\n"café": 2}'.encode("cp1252"), "line 3: the text is not UTF-8"),
        ('{\n"a": 1}'.encode("utf-16")[:-1], "line 2: the text is not UTF-16"),
        (b'{\n"a": 1,5}', "line 2: .* decimal comma"),
        (b'{\n"a": [0,05]}', "line 2: .* decimal comma"),
        (b'{\n"a": [1,', "line 2: .* cut short"),
        (b"\n", "empty"),
        (b'{"a": [1,\n]}', "comma follows the last"),
        (b"{\n// a\n}", "line 2: .* comment"),
        (b"[1,2x]", "line 1: .* delimiter at 'x]'"),
        ("{\n“a”: 1}".encode(), "line 2: .* double quotes at '“a”: 1}', in column 1"),
        (b"[" * 100_000, "not valid JSON"),
    ],
    ids=range(11),
)
def test_bad_json_is_refused_with_its_line_and_cause(tmp_path, content, message):
    (tmp_path / "a.json").write_bytes(content)
    with pytest.raises(ImpastoError, match=rf"a\.json.*{message}"):
        read_json(tmp_path / "a.json")


def test_utf16_text_that_was_cut_short_is_named(tmp_path):
    (tmp_path / "a.txt").write_bytes("a\nb".encode("utf-16")[:-1])
    with pytest.raises(ImpastoError, match=r"a\.txt, line 2: the text is not UTF-16"):
        read_text(tmp_path / "a.txt")
