"""Whatever goes wrong, a file that was there is whole afterwards, and nothing is left beside it."""

import errno
import os
import shutil
import signal
import stat
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import openpyxl
import pytest
from toys import lines_of, snapshot, word_for_word, write

from creole_mt import CreoleMTError
from creole_mt.cli.output import open_streams
from creole_mt.utils.storage import replacing, text_output, write_folder, write_text
from creole_mt.utils.text import write_lines

resource = pytest.importorskip("resource", reason="links, modes and size limits are tested on POSIX")


def names(folder="."):
    return sorted(path.name for path in Path(folder).iterdir())


@contextmanager
def room_for(size):
    """To a writer, a limit on a file's size is a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_a_link_stays_and_its_target_is_replaced_whole_with_its_mode():
    target, link = write(Path("target"), ["old"]), Path("link")
    target.chmod(0o640)
    link.symlink_to(target)
    with room_for(100), pytest.raises(OSError, match="'link'") as error:
        write_lines(link, ["new"] * 100)
    assert error.value.errno == errno.EFBIG and lines_of(target) == ["old"]
    write_lines(link, ["new"])
    assert link.is_symlink() and lines_of(target) == ["new"] and stat.S_IMODE(target.stat().st_mode) == 0o640
    assert names() == ["link", "target"]


def test_a_pipe_is_written_and_not_replaced():
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    write_text(Path("pipe"), "text")
    assert os.read(reader, 9) == b"text" and Path("pipe").is_fifo()
    os.close(reader)


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.md"])
def test_a_read_only_output_is_refused_before_a_model_is_sought(cli, name):
    output = write(Path(f"out-{name}"), ["old"])
    output.chmod(0o444)
    assert "read-only" in cli.refusal("decode", "--input", write(Path(name), ["wi"]), "--output", output)
    with pytest.raises(CreoleMTError, match="read-only"):
        write_text(output, "new")
    assert lines_of(output) == ["old"]


def test_the_shell_cannot_make_one_file_both_ends(monkeypatch):
    path = write(Path("f"), ["wi"])
    with path.open() as source, path.open("a") as sink, monkeypatch.context() as patch:
        patch.setattr(sys, "stdin", source)
        patch.setattr(sys, "stdout", sink)
        for ends in ((None, path), (path, None)):
            with pytest.raises(CreoleMTError, match="its own input"), open_streams(*ends, "text", "utf-8"):
                pass
    assert lines_of(path) == ["wi"]


def test_a_rerun_removes_what_a_killed_writer_left_but_spares_a_live_one():
    with replacing(Path("out")) as partial:
        partial.mkdir()
        write(partial / "half", ["a"])
        shutil.copytree(
            partial.parent, ".out.killed.partial"
        )  # as it is, but with no process to hold its lock
        with pytest.raises(KeyboardInterrupt), replacing(Path("out")):
            raise KeyboardInterrupt
        assert names() == [partial.parent.name]
    assert names() == ["out"] and not write_folder(Path("out"), lambda new: write(new / "half", ["a"]))


def test_two_threads_that_write_one_path_leave_one_whole_file():
    together, finished = threading.Barrier(2, timeout=10), []

    def run(letter):
        with text_output(Path("f" * 255)) as file:
            for _ in range(2):
                print(letter, file=file, flush=True)
                together.wait()
        finished.append(letter)

    threads = [threading.Thread(target=run, args=[letter]) for letter in "ab"]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    (path,) = Path().iterdir()
    assert len(finished) == 2 and lines_of(path) in (["a", "a"], ["b", "b"])


def test_a_failed_evaluation_leaves_the_earlier_outputs(cli, trained):
    def evaluate(count, padding):
        src, ref = word_for_word(count)
        files = write(Path("src"), src), write(Path("ref"), [line + padding for line in ref])
        return ["evaluate", "--model", trained, "--src-file", files[0], "--ref", files[1], "--no-overlap"]

    cli(*evaluate(2, ""), "--outputs", "outputs")
    before, command = snapshot(Path("outputs")), evaluate(3, " and more" * 100)
    with room_for(1_000):
        assert ".ref: File too large" in cli.refusal(*command, "--outputs", "outputs")
    assert snapshot(Path("outputs")) == before and len(names("outputs")) == 3


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("room", [200, 3_000])
def test_a_full_disk_is_a_message_whichever_library_writes(cli, trained, room):
    book = openpyxl.Workbook()
    for text in ("hat", "chen"):
        book.active.append([text])
    book.save("in.xlsx")
    for command in (["decode", "--table", "in.xlsx", "--output"], ["export", "--to", "fairseq", "--out"]):
        with room_for(room):
            assert "out.xlsx: " in cli.refusal(*command, "out.xlsx", "--model", trained)
    assert names() == ["in.xlsx"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf_8(cli, trained):
    folder = Path(os.fsdecode(b"krey\xf2l"))
    shutil.copytree(trained / "best", folder / "model")
    table = write(folder / f"{folder}.csv", ["hat,eng", "chen,dog", "chat,cat"])
    prepare = ["prepare", "--pair", "hat-eng", "--table", table, "--dev-size", 0, "--test-size", 0]
    assert "krey\ufffdl.csv" in cli(*prepare, "--weight", f"{table.name}=2", "--out", folder / "corpus").out
    assert cli("decode", "--model", folder / "model", "--table", table).out.count("\n") == 3
