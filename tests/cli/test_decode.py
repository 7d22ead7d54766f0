import json
import os
import re
import select
import subprocess
import sys
import threading
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch
from toys import PROGRAM, lines_of, word_for_word, write

from creole_mt import CreoleMTError, Translator
from creole_mt.inference import pipeline
from creole_mt.utils import text

SRC, TGT = word_for_word(30, seed=5)


@pytest.fixture(autouse=True)
def default_model(isolated, trained, monkeypatch):
    monkeypatch.setenv("CREOLE_MT_MODEL", str(trained))


def test_nbest_50_works_as_typed(cli, trained):
    result = cli("decode", "--nbest", 50, stdin="chen gwo dlo\n")
    numbers, scores, texts = zip(*(row.split("\t") for row in result.out.splitlines()), strict=True)
    assert set(numbers) == {"1"} and len(set(texts)) == len(texts) == 50 and texts[0] == "dog big water"
    assert list(scores) == sorted(scores, key=float, reverse=True)
    assert str(trained) in result.err


@pytest.mark.parametrize("options", [{}, {"groups": 1}, {"groups": 50, "diversity": 1e-6}])
def test_every_line_gets_50_distinct_strings(options):
    assert {len({one.text for one in found}) for found in Translator.load().nbest(SRC[:8], **options)} == {50}


def test_jsonl_is_what_the_api_gives(cli):
    out = cli("decode", "--nbest", 3, "--format", "jsonl", "--tgt", "ht", stdin="red cat sun\n\n").out
    expected = Translator.load().nbest(["red cat sun", ""], n=3, src="eng")
    checked = Translator.load().translate_checked(["red cat sun", ""], "eng", n=3)
    assert [json.loads(row) for row in out.splitlines()] == [
        {"source": source, "translations": [one._asdict() for one in found]}
        | {"warnings": [], "confidence": result.confidence}
        for source, found, result in zip(["red cat sun", ""], expected, checked, strict=True)
    ]
    best = expected[0][0]
    assert best.text == "wouj chat solèy" and best.score == pytest.approx(best.logprob / 4)


def test_a_line_scores_the_same_alone_and_beside_a_long_one(trained):
    loaded = pipeline.Engine.load(trained, "cpu", "fp32", batch_size=8)
    loaded.model.decoding = replace(loaded.model.decoding, longest_source=250)  # keep it whole
    translator = Translator(loaded)
    alone, beside = (
        translator.nbest(lines, 4)[0] for lines in (["chen dlo"], ["chen dlo", "kay pen " * 100])
    )
    assert [one.text for one in alone] == [one.text for one in beside]
    assert [one.score for one in alone] == pytest.approx([one.score for one in beside], abs=1e-4)


def test_odd_lines_keep_their_places(cli):
    odd = [
        "",
        " \t",
        "kay pen dlo " * 1_700,
        "🙂 \x00\x1b",
        "</s> <2hat> fr_XX",
        "chen\rgwo\u2028dlo\x85pen\fkay",
    ]
    result = cli("decode", stdin="\n".join([SRC[0], *odd, SRC[1]]))
    first, empty, blank, long, emoji, marks, separated, last, rest = result.out.split("\n")
    assert (first, empty, blank, last, rest) == (TGT[0], "", "", TGT[1], "")
    assert separated == "dog big water bread house" and emoji and marks
    assert 4_000 < len(long.split()) < 6_000 and "Line 4 is longer" in result.err


def test_an_untidy_file_translates_as_the_clean_one(cli):
    untidy = unicodedata.normalize("NFD", "\ufeff" + "\t\r\n".join(SRC).replace(" ", " \u00a0"))
    assert (
        cli("decode", "--nbest", 2, stdin=untidy).out
        == cli("decode", "--nbest", 2, stdin="\n".join(SRC) + "\n").out
    )


def test_length_limits_and_ngram_blocking(cli):
    assert cli("decode", "--max-length", 2, stdin="chen gwo dlo pen\n").out == "dog big\n"
    ((long,),) = Translator.load().nbest(["chen gwo"], 1, min_length=6, length_penalty=1)
    assert round(long.logprob / long.score) >= 6 + 1  # tokens, and EOS
    words = cli("decode", "--no-repeat-ngram", 1, stdin="chen dlo chen dlo\n").out.split()
    assert len(words) == len(set(words))


@pytest.mark.parametrize(
    "options", [["--nbest", 5, "--beam", 4], ["--beam", 10, "--groups", 4], ["--groups", 2, "--diversity", 0],
                ["--min-length", 5, "--max-length", 4]],
)  # fmt: skip
def test_clashing_options_are_refused_before_the_model_loads(cli, options):
    message = cli.refusal("decode", "--model", "absent", *options)
    assert options[0] in message and options[2] in message


def test_an_option_with_no_effect_is_warned_of_once(cli):
    assert cli("decode", "--diversity", 1, stdin="chen\ndlo").err.count("--diversity has no effect") == 1


def test_an_unknown_language_lists_the_models(cli):
    assert "hat, eng" in cli.refusal("decode", "--src", "fra")


def test_a_failure_leaves_the_input_and_the_old_output(cli, tmp_path):
    write(tmp_path / "out", ["precious"])
    (tmp_path / "in").write_bytes("chen dlo\nsolèy wouj\n".encode("cp1252"))
    assert "in, line 2" in cli.refusal("decode", "--input", "in", "--output", "out")
    assert "overwrite" in cli.refusal("decode", "--input", "out", "--output", "./out")
    assert lines_of(tmp_path / "out") == ["precious"] and not list(tmp_path.glob(".*"))
    cli("decode", "--input", "in", "--output", "out", "--encoding", "cp1252")
    assert lines_of(tmp_path / "out") == ["dog water", "sun red"]


@pytest.mark.parametrize("options", [[], ["--batch-size", 30]])
def test_a_batch_that_runs_out_of_memory_is_split_and_retried(cli, monkeypatch, options):
    command, real, sizes = ["decode", "--nbest", 2, *options], pipeline.beam_search, []
    expected = cli(*command, stdin="\n".join(SRC) + "\n").out

    def with_room_for_four(decoder, limits, *rest):
        sizes.append(len(limits))
        return real(decoder, limits, *rest) if len(limits) <= 4 else torch.empty(2**60, dtype=torch.uint8)

    monkeypatch.setattr(pipeline, "beam_search", with_room_for_four)
    found = cli(*command, stdin="\n".join(SRC) + "\n").out
    assert [row.split("\t")[::2] for row in found.split("\n")] == [
        row.split("\t")[::2] for row in expected.split("\n")
    ]
    assert sizes == [30, 15, 7, *[3] * 10]


def test_two_batches_at_once_give_the_same_lists_and_hand_the_threads_back(monkeypatch):
    real, seen, before = pipeline.beam_search, set(), torch.get_num_threads()

    def watched(*arguments):
        seen.add((threading.current_thread() is threading.main_thread(), torch.get_num_threads()))
        return real(*arguments)

    monkeypatch.setattr(pipeline, "beam_search", watched)
    try:
        lists = []
        for threads in (1, 2):
            torch.set_num_threads(threads)
            found = Translator.load(precision="fp32", batch_size=4).nbest(SRC, 3)
            lists.append([[one.text for one in own] for own in found])
        assert ThreadPoolExecutor().submit(torch.get_num_threads).result() == torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)
    assert lists[0] == lists[1] and seen == {(True, 1), (False, 1)}


def test_one_line_that_runs_out_of_memory_names_the_options(cli, monkeypatch):
    monkeypatch.setattr(pipeline, "beam_search", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    assert "--nbest" in cli.refusal("decode", stdin="chen\ndlo\n")


@pytest.mark.parametrize(("format", "parts"), [("text", 3), ("fairseq", 2), ("staple", 3), ("jsonl", 9)])
def test_shards_join_into_the_whole_output(cli, tmp_path, monkeypatch, format, parts):
    monkeypatch.setattr(text, "_BLOCK_BYTES", 50)  # so that shards begin and end inside blocks
    lines = (
        [f"p{n}|{line}" for n, line in enumerate(SRC[:7])] if format == "staple" else [*SRC[:6], "", "dlo"]
    )
    command = ["decode", "--input", write(tmp_path / "in", lines), "--format", format, "--nbest", 2]

    def unscored(*options):
        return re.sub(r"-?\d+\.\d+(e-\d+)?", "", cli(*command, *options).out)

    shards = [unscored("--shard", f"{number}/{parts}") for number in range(1, parts + 1)]
    assert "".join(shards) == unscored() and sum(map(bool, shards)) == min(parts, len(lines))


@pytest.mark.parametrize(
    ("shard", "cause"), [("0/4", "from 1/8"), ("5/4", "like 2/8"), ("2", "like"), ("1/2", "--input")]
)
def test_a_shard_that_cannot_be_cut_is_refused(cli, shard, cause):
    assert cause in cli.refusal("decode", "--shard", shard, stdin="chen\n")


def test_int8_translates_as_fp32_does(cli, kernels):
    exact, rounded = (Translator.load(precision=name).nbest(SRC, 1) for name in ("fp32", "int8"))
    assert [one.text for (one,) in rounded] == [one.text for (one,) in exact]
    gaps = [abs(a.score - b.score) for (a,), (b,) in zip(exact, rounded, strict=True)]
    assert 0 < max(gaps) < 0.02


def test_int8_is_the_default_only_with_a_kernel(kernels):
    is_int8 = pipeline.Engine.load(None, "cpu").model.network.output_projection is not None
    assert is_int8 == bool(kernels and kernels.name != "portable")


def test_one_string_is_not_taken_for_a_list_of_letters():
    with pytest.raises(CreoleMTError, match="list of lines"):
        Translator.load().translate("chen dlo")


@pytest.mark.skipif(sys.platform == "win32", reason="needs select on pipes")
def test_a_slow_pipe_gets_answers_at_once_and_a_closed_one_no_traceback():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [*PROGRAM, "decode"], bufsize=0, env={**os.environ, "LC_ALL": "C"}, **pipes
    ) as process:
        process.stdin.write("solèy wouj\n".encode())
        assert select.select([process.stdout], [], [], 120)[0]
        assert process.stdout.readline() == b"sun red\n"
        process.stdout.close()
        process.stdin.write(b"chen dlo\n")
        process.stdin.close()
        assert [line[:9] for line in sorted(process.stderr)] == [b"CPU back ", b"Translati", b"Using the"]


def test_a_terminal_gets_a_prompt_and_an_answer_to_each_line():
    keyboard, terminal = os.openpty()
    with subprocess.Popen([*PROGRAM, "decode"], stdin=terminal, stdout=-1, stderr=-1, bufsize=0) as process:
        os.write(keyboard, "solèy wouj\n".encode())
        assert select.select([process.stdout], [], [], 120)[0] and process.stdout.readline() == b"sun red\n"
        os.write(keyboard, b"\x04")
        assert process.wait(60) == 0 and b"Type a line" in process.stderr.read()
    os.close(keyboard), os.close(terminal)


def test_a_prime_beam_grows_by_one_for_diverse_search_and_says_so(cli, trained):
    command = ["decode", "--model", trained, "--method", "diverse", "--nbest", 5]
    result = cli(*command, "--beam", 5, stdin="chen dlo")
    assert "a beam of 6" in result.err
    assert result.out == cli(*command, "--beam", 6, "--groups", 2, stdin="chen dlo").out


@pytest.mark.parametrize("raw", [[], ["--raw"]])
def test_a_split_line_says_that_its_length_limit_is_for_each_part(cli, trained, raw):
    result = cli("decode", "--model", trained, "--max-length", 2, *raw, stdin="gwo chen dlo kay " * 6)
    assert "parts, with --max-length for each." in result.err


def test_rows_with_nothing_to_translate_are_counted(cli, trained, tmp_path):
    (tmp_path / "phrases.csv").write_text("English,Haitian\nthe dog,chen\nthe cat,\n,\na bird,\n")
    assert "2 row(s) have nothing" in cli("decode", "--model", trained, "--table", "phrases.csv").err
