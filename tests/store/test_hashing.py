import hashlib
import io
import random
from contextlib import contextmanager

import pytest

from foreseal import progress
from foreseal.store import hashing


@pytest.mark.parametrize("files_worth_a_process", [3, 1000])
def test_files_of_every_size_in_one_process_or_several(
    tmp_path, monkeypatch, files_worth_a_process
):
    monkeypatch.setattr(hashing, "_FILES_WORTH_A_PROCESS", files_worth_a_process)
    monkeypatch.setattr(hashing, "_CORES", 3)
    monkeypatch.setattr(hashing, "_BYTES_WORTH_A_TASK", 2**21)
    sizes = [0, 1, 2**16 - 1, 2**16, 2**16 + 1, 2**20, 2**21 + 5, 10, 2**17, 0, 7]
    contents = {
        tmp_path / f"é, {n}": random.Random(n).randbytes(size) for n, size in enumerate(sizes)
    }
    for path, content in contents.items():
        path.write_bytes(content)
    reported = []

    @contextmanager
    def display(description, total):
        reported.append(-total)
        yield reported.append

    token = progress.display.set(display)
    digests = hashing.hash_files([str(path) for path in contents])
    progress.display.reset(token)
    assert digests == [hashlib.sha256(content).hexdigest() for content in contents.values()]
    assert reported and sum(reported) == 0


@pytest.mark.parametrize("size", [0, 5, 1 << 20, (3 << 20) + 1])
def test_a_copy_has_the_bytes_that_were_hashed(size):
    content, copy = random.Random(size).randbytes(size), io.BytesIO()
    assert hashing.hash_copy(io.BytesIO(content), copy.write) == hashlib.sha256(content).hexdigest()
    assert copy.getvalue() == content
