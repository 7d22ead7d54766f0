"""CTranslate2, from tokens to tokens."""

import os
from collections.abc import Sequence

from worker import Job, Search, serve


def searcher(job: Job) -> Search:
    if job.products != "default":
        os.environ |= {
            "CT2_USE_MKL": "1",
            "CT2_USE_EXPERIMENTAL_PACKED_GEMM": str(int(job.products == "packed")),
        }
    import ctranslate2

    workers = job.threads if job.parallel == "batches" else 1
    translator = ctranslate2.Translator(
        job.model, compute_type=job.precision, inter_threads=workers, intra_threads=job.threads // workers
    )
    forced = job.prefix[1:]

    def search(lines: Sequence[int]) -> list[list[list[str]]]:
        order = sorted(lines, key=lambda line: -len(job.sources[line]))
        waiting: dict[int, ctranslate2.AsyncTranslationResult] = {}
        # One call a batch, so that each has its own length limit, as in the other toolkits.
        for batch in (order[at : at + job.batch] for at in range(0, len(order), job.batch)):
            results = translator.translate_batch(
                [job.sources[line] for line in batch], [forced] * len(batch), asynchronous=True,
                beam_size=job.beam, num_hypotheses=job.nbest, length_penalty=1, return_scores=True,
                min_decoding_length=len(forced) + (job.length or 1),
                max_decoding_length=len(forced) + job.limits[batch[0]],
            )  # fmt: skip
            waiting |= dict(zip(batch, results, strict=True))
        return [waiting[line].result().hypotheses for line in lines]

    return search


if __name__ == "__main__":
    serve(searcher)
