import io

import numpy as np

from engine.runner import job_rows


def test_records_come_out_in_order_from_a_file_that_stays_small(monkeypatch):
    monkeypatch.setattr(job_rows, "_ROWS_AT_ONCE", 100)
    numbers = np.arange(50_050)
    ending = numbers[(numbers + np.random.default_rng(1).integers(0, 300, len(numbers))).argsort()]
    waiting, written = io.BytesIO(), []
    sorter = job_rows._Sorter(waiting, lambda records: written.extend(records["number"].tolist()))
    parts = np.array_split(ending.astype([("number", np.int64)]), 700)
    for part in parts:
        sorter.add(part, is_last=part is parts[-1])
    assert written == numbers.tolist()
    assert len(waiting.getvalue()) < ending.nbytes / 20
