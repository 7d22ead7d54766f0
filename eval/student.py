"""What a teacher is worth: a student beside the same shape without one, on a New Testament into English.

python eval/student.py TEACHER LANGUAGE STEPS > student.json

Both small models have the defaults and equal steps, and are scored on the Bible test. The p-value is that of
a paired bootstrap test of their BLEU. Dev BLEU, size and speed are from `distil`'s own comparison.
A finished run is not trained again.
"""

import json
import sys
from pathlib import Path
from typing import Any

from creole_mt import distil, evaluate, prepare, train


def measure(teacher: str, language: str, steps: int) -> list[dict[str, object]]:
    pair, out = f"{language}-eng", Path(f"runs/student-{language}-{steps}")
    if not (corpus := Path(f"data/bible-{pair}")).exists():
        prepare(pair=pair, dataset="bible", out=corpus)
    options: dict[str, Any] = {"data": corpus, "both_directions": False, "max_steps": steps, "dev_lines": 200}
    alone = train(out=out / "alone", **options)
    taught = distil(teacher=teacher, out=out / "student", **options)
    assert taught.teacher and taught.student
    without, with_teacher = evaluate(model=[alone, taught], suite="bible", pair=pair, no_overlap=True).results
    assert with_teacher.p_values
    rows: list[dict[str, object]] = [
        {"Model": name, "BLEU": round(one.bleu, 1), "chrF": round(one.chrf, 1)}
        for name, one in (("No teacher", without), ("Student", with_teacher))
    ]
    rows[1]["p"] = round(with_teacher.p_values["bleu"], 3)
    rows.append({"Model": "Teacher"})
    for row, one in zip(rows[1:], (taught.student, taught.teacher), strict=True):
        row |= {
            "Dev BLEU": round(one.scores[pair]["bleu"], 1),
            "MB": round(one.disk_bytes / 1e6),
            "Lines a second": round(one.sentences_per_second or 0, 1),
            "Precision": one.precision,
        }
    return rows


if __name__ == "__main__":
    if len(sys.argv) != 4 or not sys.argv[3].isdigit():
        sys.exit(__doc__)
    print(json.dumps(measure(sys.argv[1], sys.argv[2], int(sys.argv[3])), indent=1))
