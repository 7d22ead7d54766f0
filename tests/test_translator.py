"""`Translator` does what the commands do, and speaks to a Python caller in Python's terms."""

import json
import math
import multiprocessing
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from toys import lines_of, word_for_word, write

from creole_mt import CreoleMTError, Translation, Translator
from creole_mt.inference import pipeline
from creole_mt.search.options import SearchOptions

SRC, TGT = word_for_word(6, seed=5)


@pytest.fixture(scope="module")
def translator(trained):
    return Translator.load(trained, precision="fp32")


def test_it_tells_its_directions_and_languages(translator):
    assert translator.directions == [("hat", "eng"), ("eng", "hat")]
    assert translator.languages == ["hat", "eng"] and translator.direction(tgt="ht") == ("eng", "hat")
    translator.directions.clear()
    assert translator.direction() == ("hat", "eng")


@pytest.mark.parametrize(
    "options",
    [
        {"n": 4, "method": "sample", "temperature": 1.5, "seed": 7},
        {"n": 4, "method": "diverse,sample", "groups": 4, "diversity": 2},
        {"n": 8, "threshold": 0.3},
        {"n": 1, "mbr": 6, "length_penalty": 8},
        {"n": 3, "split_sentences": True},
    ],
)
def test_nbest_gives_what_decode_gives(cli, trained, translator, options):
    lines = [*SRC[:2], "", "Gwo chen dlo. Piti kay wouj!"]
    flags = [
        f"--{'nbest' if name == 'n' else name.replace('_', '-')}{'' if value is True else f'={value}'}"
        for name, value in options.items()
    ]
    command = ["decode", "--model", trained, "--precision", "fp32", "--format", "jsonl", *flags]
    rows = cli(*command, stdin="\n".join(lines) + "\n").out.splitlines()
    lists = translator.nbest(lines, **options)
    assert [json.loads(row)["translations"] for row in rows] == [[t._asdict() for t in one] for one in lists]
    assert lists != translator.nbest(lines, options["n"])


def test_translate_samples_by_its_seed(translator):
    first, again, other = (
        translator.translate(SRC, method=["sample"], temperature=3, seed=n) for n in (1, 1, 2)
    )
    assert first == again != other


def test_token_scores_add_up_and_leave_a_3_tuple(translator):
    ((one,),) = translator.nbest(["Gwo chen. Piti kay!"], 1, token_scores=True, split_sentences=True)
    text, score, logprob = one
    assert math.fsum(one.token_logprobs) == pytest.approx(logprob, abs=1e-3)
    assert one == Translation(text, score, logprob) and one._fields == ("text", "score", "logprob")
    assert pickle.loads(pickle.dumps(one)).token_logprobs == one.token_logprobs
    assert translator.nbest(SRC, 1)[0][0].token_logprobs == ()


def test_a_table_gains_a_column_for_each_translation(translator, tmp_path):
    write(tmp_path / "in.csv", ["n,text", f"1,{TGT[0]}"])
    translator.translate_table("in.csv", "out.csv", "eng", column=2, method=["beam", "sample"])
    header, row = lines_of(tmp_path / "out.csv")
    assert header == "n,text,hat 1,hat 2" and row.split(",")[:3] == ["1", TGT[0], SRC[0]]
    with pytest.raises(CreoleMTError, match=r"`output` in\.csv would overwrite"):
        translator.translate_table("in.csv", "in.csv")


def test_lines_that_can_be_read_only_once_are_all_translated(translator):
    class Stream:
        lines = iter(SRC)

        def __iter__(self):
            return self.lines

    assert translator.translate(Stream(), method="beam,diverse") == translator.translate(iter(SRC)) == TGT


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda one: one.translate([None]), r"`lines\[0\]` must be a string, not None"),
        (lambda one: one.translate(line for line in ("chen", b"dlo")), r"`lines\[1\]` must be a string"),
        (lambda one: one.translate(["chen \udce8"]), "surrogate"),
        (lambda one: one.paraphrase([math.nan]), "must be a string, not nan"),
        (lambda one: one.translate(None), "list of lines"),
        (lambda one: one.translate(SRC, beam="4"), "`beam` must be a whole number"),
        (lambda one: one.translate(SRC, beams=4), "Did you mean `beam`"),
        (lambda one: one.translate(SRC, "fra"), "hat-eng, eng-hat"),
        (lambda one: one.translate(SRC, temperature=1), "`temperature` needs `method='sample'`"),
        (lambda one: one.translate(SRC, min_length=10**6), "`min_length` is above"),
        (lambda one: one.nbest(SRC, "hat"), "`n` must be a whole number"),
        (lambda one: one.nbest(SRC, 5, beam=4), "`n=5` is above `beam=4`"),
        (lambda one: one.nbest(SRC, 1, mbr=4, threshold=1), "`threshold` cannot go with `mbr`"),
        (lambda one: one.paraphrase(SRC, 0), "`n` must be between"),
        (lambda one: one.paraphrase(SRC, via="fra"), "`path` chooses another"),
        (lambda one: one.translate_table("in.csv", "out.csv", bean=2), "Did you mean `beam`"),
        (lambda one: one.translate_table("in.csv", "out.csv", first_line=5), "`first_line` is not for a"),
        (lambda one: one.select(SRC, "absent", anchors=TGT[:1]), "1 sentences for 6"),
        (lambda one: one.load(5), "`path` must be a string or a path"),
        (lambda one: one.load("absent", batch_size=0), "`batch_size` must be at least 1"),
        (lambda one: one.load("absent", device="tpu"), "`device"),
        (lambda one: one.load("absent", tags=["hat=fr_XX"]), "`tags` must be a dictionary"),
    ],
)
def test_errors_name_arguments_and_never_flags(translator, call, cause):
    with pytest.raises(CreoleMTError, match=cause) as raised:
        call(translator)
    assert "--" not in str(raised.value)


def test_a_thread_that_starts_during_decoding_gets_all_of_torchs_threads(trained, monkeypatch):
    real, seen, before = pipeline.beam_search, set(), torch.get_num_threads()

    def watched(*arguments):
        with ThreadPoolExecutor(1) as newcomer:
            seen.add(
                (
                    threading.current_thread() is threading.main_thread(),
                    newcomer.submit(torch.get_num_threads).result(),
                )
            )
        return real(*arguments)

    monkeypatch.setattr(pipeline, "beam_search", watched)
    try:
        torch.set_num_threads(2)
        assert Translator.load(trained, batch_size=3).translate(SRC) == TGT
    finally:
        torch.set_num_threads(before)
    assert seen == {(False, 2)}


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_translates_after_its_parent_used_threads(trained):
    context, before = multiprocessing.get_context("fork"), torch.get_num_threads()
    try:
        torch.set_num_threads(2)
        translator, results = Translator.load(trained, device="cpu"), context.SimpleQueue()
        torch.ones(1 << 20).exp()  # starts OpenMP's threads
        child = context.Process(target=lambda: results.put(translator.translate(SRC, beam=50)))
        child.start()
        child.join(30)
        child.kill()
    finally:
        torch.set_num_threads(before)
    assert child.exitcode == 0 and results.get() == TGT


def test_search_options_are_stored_under_their_released_names():
    options = SearchOptions(1, 4, 1, 0.5, None, 1, None, None, token_scores=True)
    record = options.to_record()
    assert (record["with_steps"], record["by_sentence"]) == (True, False)
    assert SearchOptions.from_record(record) == options


def test_sentences_and_their_language(trained):
    translator = Translator.load(trained)
    assert translator.sentences(["Chen <b>ble. Dlo</b>  ble?", ""], "ht") == [
        ["Chen <b>ble.", "Dlo</b> ble?"],
        [],
    ]
    hat, eng = (translator.language_logprobs(["gwo chen wouj", "big red dog"], one) for one in ("hat", "en"))
    assert hat[0] > eng[0] and hat[1] < eng[1]
