import io
import logging
import random
from collections import Counter
from itertools import chain

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer
from toys import bare_corpus, write

from creole_mt.data.corpus import Corpus
from creole_mt.tokenization.build import balance, count_words, train_vocabulary
from creole_mt.tokenization.slicing import slice_vocabulary
from creole_mt.tokenization.vocabulary import EOS, UNK, Vocabulary
from creole_mt.utils.text import clean


def babble(letters, count, seed=0):
    rng = random.Random(seed)
    words = ["".join(rng.choices(letters, k=rng.randint(2, 8))) for _ in range(150)]
    return [" ".join(rng.choices(words, k=8)) for _ in range(count)]


FIRST, SECOND = babble("abcde", 200), babble("defgh", 200)
SHARED = train_vocabulary(count_words(FIRST + SECOND), 1_200)
SLICE = Vocabulary.from_sentencepiece(slice_vocabulary(SHARED, count_words(FIRST), 350), ["hat", "eng"])


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="▁"))
    | st.just("Mwen p’ap fè sa… nº 2, kʰa, ½ 🙂")
)
def test_any_text_survives(text):
    text = clean(text)
    assert SLICE.decode(SLICE.encode([text])[0]) == text


@pytest.mark.parametrize("text", ["a </s> b", "<2hat> fr_XX", "<unk> <pad> <s> <0x41>"])
def test_marks_in_the_input_are_text(text):
    (ids,) = SLICE.encode([text])
    assert SLICE.decode(ids) == text
    assert all(max(EOS, UNK) < index < SLICE.piece_count for index in ids)


def test_a_slice_with_room_segments_its_text_as_the_whole_does():
    whole, roomy = (
        Vocabulary.from_sentencepiece(model, [])
        for model in (SHARED, slice_vocabulary(SHARED, count_words(FIRST), 5_000))
    )
    assert len(roomy) < len(whole)
    for ours, theirs in zip(roomy.encode(FIRST), whole.encode(FIRST), strict=True):
        assert list(map(roomy.piece, ours)) == list(map(whole.piece, theirs))


def test_a_slice_has_its_size_every_letter_and_no_unreachable_piece():
    pieces = [SLICE.piece(index) for index in range(260, SLICE.piece_count)]
    assert SLICE.piece_count == 350 and set("abcdefgh") <= set(pieces)
    for piece in (piece for piece in pieces if len(piece) > 1):
        assert any(piece[:cut] in pieces and piece[cut:] in pieces for cut in range(len(piece)))


def test_a_missing_letter_is_reported_with_its_count_and_added(caplog):
    caplog.set_level(logging.INFO, "creole_mt")
    vocabulary = Vocabulary.from_sentencepiece(slice_vocabulary(SHARED, Counter({"aŋ": 3}), None), [])
    assert "ŋ (3×)" in caplog.text
    assert vocabulary.piece(vocabulary.encode(["aŋ"])[0][-1]) == "ŋ"


def test_another_tools_unigram_vocabulary_can_be_sliced():
    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(FIRST), model_writer=model, vocab_size=120, minloglevel=2
    )
    vocabulary = Vocabulary.from_sentencepiece(
        slice_vocabulary(model.getvalue(), count_words(FIRST), 320), []
    )
    assert len(vocabulary) == 320 and vocabulary.piece(EOS) == "</s>"
    assert vocabulary.decode(vocabulary.encode(["abc 🙂"])[0]) == "abc 🙂"


def test_a_small_language_gets_about_as_many_pieces_as_a_large_one():
    words = {"big": count_words(babble("abcde", 4_000)), "small": count_words(babble("vwxyz", 200))}

    def small_share(counts):
        vocabulary = Vocabulary.from_sentencepiece(train_vocabulary(counts, 500), [])
        return sum(vocabulary.piece(index)[-1] in "vwxyz" for index in range(260, 500)) / 240

    assert small_share(words["big"] + words["small"]) < 0.25 and 0.4 < small_share(balance(words)) < 0.7


def test_too_little_text_gives_a_smaller_vocabulary_from_training_text_only(cli, tmp_path):
    write(bare_corpus(tmp_path / "corpus", train=50, dev=1) / "dev.hat", ["ŋŋŋ"])
    assert "supports only" in cli("vocab", "--data", "corpus", "--size", 64_000, "--out", "small.model").err
    pieces = SentencePieceProcessor("small.model")
    assert 300 < len(pieces) < 1_000 and pieces.piece_to_id("ŋ") == UNK
    assert "too few" in cli.refusal("vocab", "--data", "corpus", "--size", 100, "--out", "tiny.model")
    assert "exists" in cli.refusal("vocab", "--data", "corpus", "--size", 300, "--out", "small.model")


def test_the_shared_vocabulary_is_64k_repeatable_and_slices_well(cli, mirror, tmp_path, script):
    path = tmp_path / script("spm/build.sh").stdout.strip()
    cli("vocab", "--data", "data/spm/shared-text", "--out", "again.model")
    assert path.read_bytes() == (tmp_path / "again.model").read_bytes()
    assert len(SentencePieceProcessor(str(path))) == 64_000
    corpus = Corpus(tmp_path / "data/spm/shared-text")
    assert len(corpus.pairs) == 11
    for pair in corpus.pairs[::3]:
        words, dev = count_words(chain(*corpus.read("train", pair))), list(chain(*corpus.read("dev", pair)))
        models = slice_vocabulary(path.read_bytes(), words, 4_000), train_vocabulary(words, 4_000)
        sliced, own = (
            sum(map(len, Vocabulary.from_sentencepiece(model, []).encode(dev))) for model in models
        )
        assert sliced <= 1.03 * own, pair
