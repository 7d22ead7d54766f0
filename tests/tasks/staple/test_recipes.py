import subprocess
import sys
import tarfile
import zipfile

import pytest
from toys import LEXICON, ROOT, SYNONYMS, TINY, accepted_sets, blocks, read_blocks, write

RECIPE = "recipes/staple/run.sh"
# Made-up sentences in a script without spaces.
CHARACTERS = dict(zip([*LEXICON.values(), *SYNONYMS.values()], "犬猫水火家日月飯赤青大小狗巨宅", strict=True))


def unspaced(text):
    return "".join(CHARACTERS[word] for word in text.split()) + "。"


def test_from_an_unspaced_archive_to_a_scored_zip(recipe, one_process, quick_selector, script, tmp_path):
    sets = [
        (id, (src, {unspaced(t): w for t, w in tgt.items()})) for id, (src, tgt) in accepted_sets(90).items()
    ]
    folder = tmp_path / "staple-2020/en_ja"
    folder.mkdir(parents=True)
    for split, part in {"train": sets[:50], "dev": sets[50:75], "test": sets[75:]}.items():
        write(folder / f"{split}.en_ja.2020-02-20.gold.txt", blocks(dict(part)))
        write(folder / f"{split}.en_ja.aws_baseline.pred.txt", blocks(dict(part), weights=False, most=1))
    with tarfile.open("staple.tar.gz", "w:gz") as archive:
        archive.add("staple-2020")
    out = recipe("recipes/staple/run.toml", "staple.tar.gz", "JA", *TINY, "--max-steps", 20).out
    assert float(next(row for row in out.splitlines() if "weighted macro" in row).split()[-1]) > 90
    with zipfile.ZipFile("runs/staple-en_ja/aws/submission.zip") as submission:
        predicted = read_blocks(submission.read("results/test.en_ja.pred.txt").decode())
    assert list(predicted) == [id for id, _ in sets[75:]] and max(map(len, predicted.values())) > 2
    assert "has no train.en_ko" in script(RECIPE, "staple.tar.gz", "ko", status=1).stderr


def test_an_archive_that_points_outside_is_refused(script, tmp_path):
    with tarfile.open("bad.tar", "w") as archive:
        archive.add(write(tmp_path / "x", ["a"]), "../train.en_pt.2020-01-13.gold.txt")
    assert "outside" in script(RECIPE, "bad.tar", "pt", status=1).stderr
    assert not list((tmp_path / "data/staple").iterdir())


@pytest.mark.parametrize(("track", "cause"), [("fr", "hu, ja, ko"), ("pt", "tar archive")])
def test_mistakes_are_explained(script, track, cause):
    assert cause in script(RECIPE, "absent.tar.gz", track, status=1 + (track == "fr")).stderr


def test_each_portuguese_prompt_is_scored_once_and_never_fitted_on_in_its_fold(mirror, tmp_path):
    subprocess.run(
        [sys.executable, ROOT / "recipes/staple/folds.py", mirror / "staple/en_pt", "f"], check=True
    )
    scored = []
    for fold in (tmp_path / "f").glob("fold*"):
        ids = {path.name: set(read_blocks(path.read_text())) for path in fold.glob("*.gold.txt")}
        scored += ids["scored.gold.txt"]
        assert ids["rest.gold.txt"] == ids["seen.gold.txt"] ^ ids["unseen.gold.txt"]
        assert len(ids["rest.gold.txt"] ^ ids["scored.gold.txt"]) == 500
    assert len(set(scored)) == len(scored) == 500
    assert set(scored).isdisjoint(read_blocks((tmp_path / "f/singles.gold.txt").read_text()))
