from hypothesis import given
from hypothesis import strategies as st

from creole_mt.utils import spool


@given(st.lists(st.tuples(st.text(), st.floats(allow_nan=False)), max_size=12), st.integers(1, 4))
def test_a_spool_reads_back_like_a_list_even_two_readers_at_once(monkeypatch, rows, block):
    monkeypatch.setattr(spool, "_BLOCK_ROWS", block)
    spooled = spool.Spool(tuple, rows)
    assert len(spooled) == len(rows)
    assert list(zip(spooled, spooled, strict=True)) == list(zip(rows, rows, strict=True))
