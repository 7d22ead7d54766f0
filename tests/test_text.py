import io
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import write

from creole_mt import CreoleMTError
from creole_mt.utils.languages import Pair, language
from creole_mt.utils.text import MAX_LINE_CHARACTERS, clean, read_aligned, read_lines, stream_lines

CLEAN = "Mwen fè sa a.\nLi wè solèy la.\n"
UNTIDY = {
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "decomposed": unicodedata.normalize("NFD", CLEAN),
    "no-break": CLEAN.replace(" ", "\u00a0"),
    "doubled": CLEAN.replace(" ", "  "),
    "tabs": CLEAN.replace("\n", "\t\t\n"),
    "a stray NUL": CLEAN.replace("a.", "a.\0", 1),
    "unterminated": CLEAN.rstrip(),
    **{repr(mark): CLEAN.replace(" ", mark) for mark in "\r\u2028\x85\f"},
}


@pytest.mark.parametrize("form", UNTIDY)
def test_untidy_files_read_as_the_clean_one(tmp_path, form):
    (tmp_path / "text").write_bytes(UNTIDY[form].encode())
    assert read_lines(tmp_path / "text") == CLEAN.splitlines()


class Trickle(io.BytesIO):
    def __init__(self, data, size):
        super().__init__(data)
        self.size = size

    def read1(self, _):
        return super().read1(self.size)


@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\n\0"))),
    st.integers(1, 9),
    st.sampled_from(["utf-8", "utf-16"]),
)
def test_lines_do_not_depend_on_how_the_bytes_arrive(lines, size, encoding):
    stream = Trickle("".join(f"{line}\n" for line in lines).encode(encoding), size)
    assert [line for block in stream_lines(stream, "x", encoding) for line in block] == lines


def test_cleaning_keeps_spelling():
    assert clean("Mwen p’ap fè sa… nº 2, kʰa, ½") == "Mwen p’ap fè sa… nº 2, kʰa, ½"


def test_another_encoding_is_an_error_that_names_the_line(tmp_path):
    path = tmp_path / "old.txt"
    path.write_bytes(b"plain\n" * 90_000 + "fè\n".encode("cp1252"))
    with pytest.raises(CreoleMTError, match=r"old\.txt, line 90001.*`encoding`"):
        read_lines(path)
    assert read_lines(path, "cp1252")[-1] == "fè"
    with pytest.raises(CreoleMTError, match="Unknown `encoding`"):
        read_lines(path, "zlib")


@pytest.mark.parametrize(
    ("content", "cause"),
    [("a\rb\rc\rd\r", "CR alone"), ("ok\n" + "a" * (MAX_LINE_CHARACTERS + 1), "line 2: over")],
    ids=["cr", "long"],
)
def test_files_without_line_feeds_are_refused(tmp_path, content, cause):
    (tmp_path / "text").write_bytes(content.encode())
    with pytest.raises(CreoleMTError, match=cause):
        read_lines(tmp_path / "text")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("line", ["Mi a go a maakit.", "Мы продаём рис на рынке"])
def test_text_full_of_nuls_is_refused_until_its_encoding_is_named(tmp_path, line, encoding):
    (tmp_path / "text").write_bytes(f"{line}\n{line}\n".encode(encoding))
    with pytest.raises(CreoleMTError, match=r"full of NUL.*`encoding`.*utf-16-le"):
        read_lines(tmp_path / "text")
    assert read_lines(tmp_path / "text", encoding) == [line, line]


def test_only_blank_lines_may_follow_the_shorter_file(tmp_path):
    short = write(tmp_path / "short", ["a", "b"])
    assert read_aligned([short, write(tmp_path / "padded", ["x", "y", "", " "])]) == [["a", "b"], ["x", "y"]]
    with pytest.raises(CreoleMTError, match=r"short has 2, .*long has 3"):
        read_aligned([short, write(tmp_path / "long", ["x", "", "y"])])


def test_id_columns_are_dropped_and_must_agree(tmp_path):
    first = write(tmp_path / "first", ["7\ta", "15\tb"])
    years = write(tmp_path / "years", ["1804\t", "1805\t"])
    assert read_aligned([first, years]) == [["a", "b"], ["1804", "1805"]]
    with pytest.raises(CreoleMTError, match=r"Line 2 has id 15 .* but id 16"):
        read_aligned([first, write(tmp_path / "second", ["7\tx", "16\ty"])])


def test_language_codes():
    assert Pair.parse("HT-en") == Pair("hat", "eng")
    assert language("lou") == "lou"
    for text in ("haitian-english", "hat", "../x-eng"):
        with pytest.raises(CreoleMTError):
            Pair.parse(text)
