import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.s3_server import aim_at

from foreseal.errors import Failed, InvalidInput, Refused
from foreseal.store import s3
from foreseal.store.folder import Folder
from foreseal.store.s3 import Bucket

KEYS = [f"log/0/{number}.json" for number in range(20)]


@pytest.fixture(params=["folder", "bucket"])
def backend(request, tmp_path):
    if request.param == "folder":
        return Folder(tmp_path / "registry")
    return Bucket(request.getfixturevalue("s3_url"), tmp_path)


def test_a_bucket_behaves_as_a_folder_does(backend, tmp_path):
    assert backend.keys("log") == []
    assert backend.create("log/0/1.json", b"first")
    assert not backend.create("log/0/1.json", b"second")
    backend.replace("log/0/2.json", b"old")
    backend.replace("log/0/2.json", b"")
    backend.replace("logs/other.json", b"x")
    backend.replace("log/.hidden", b"x")
    assert sorted(backend.keys("log")) == KEYS[1:3]
    assert list(backend.read_many(KEYS)) == [None, b"first", b""] + [None] * 17
    assert [backend.exists(key) for key in KEYS[:3]] == [False, True, True]
    for read in (backend.read, backend.open):
        with pytest.raises(FileNotFoundError):
            read(KEYS[0])

    for size in (0, 100, 9_000_000):
        (tmp_path / "file").write_bytes(content := random.Random(size).randbytes(size))
        backend.replace(f"files/{size}", tmp_path / "file")
        with backend.open(f"files/{size}") as stream:
            assert stream.read(10) + stream.read() == content
    assert not backend.create(f"files/{size}", b"other")


def test_one_of_several_racing_creates_wins(s3_url, tmp_path):
    bucket, contents = Bucket(s3_url, tmp_path), [b"a", b"b", b"c"]
    bucket.replace("HEAD", b"")
    with ThreadPoolExecutor(3) as pool:
        won = list(pool.map(bucket.create, KEYS[:1] * 3, contents))
    assert sum(won) == 1
    assert bucket.read(KEYS[0]) == contents[won.index(True)]


def test_the_cache_saves_reads_and_hides_nothing(s3_url, s3_proxy, tmp_path):
    writer, reader = Bucket(s3_url, tmp_path / "writer"), Bucket(s3_url, tmp_path / "reader")
    for key in KEYS[:-1]:
        writer.create(key, b"old")
    reader.keys("log")
    assert reader.read_many(KEYS) == [b"old"] * 19 + [None]

    writer.replace(KEYS[0], b"new")
    writer._store.delete(KEYS[1])
    writer.create(KEYS[-1], b"new")
    s3_proxy.requests.clear()
    expected = [b"new", None, *[b"old"] * 17, b"new"]
    assert reader.read_many(KEYS) == expected
    assert len(s3_proxy.requests) == 1 + 3

    for file in (tmp_path / "reader").iterdir():
        file.write_bytes(file.read_bytes().replace(b"old", b"odd"))
        assert reader.read_many(KEYS) == expected
        file.write_bytes(b"damaged")
        assert reader.read_many(KEYS) == expected


def test_a_write_whose_reply_is_lost_is_recognised(s3_url, s3_proxy, tmp_path):
    s3_proxy.replies_to_lose = 1
    assert Bucket(s3_url, tmp_path).create(KEYS[0], b"ours")
    assert s3_proxy.replies_to_lose == 0


def test_a_store_that_ignores_conditions_gets_no_write(s3_url, s3_proxy, tmp_path):
    s3_proxy.ignores_conditions = True
    bucket = Bucket(s3_url, tmp_path)
    for write in (bucket.create, bucket.replace):
        with pytest.raises(Refused, match="ignores create-if-absent"):
            write(KEYS[0], b"x")
    assert bucket.keys("log") == []


def test_wrong_keys_are_a_failure_and_not_an_empty_registry(s3_url, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-dummy")
    bucket = Bucket(s3_url, tmp_path)
    for read in (bucket.keys, bucket.exists, bucket.read, bucket.open):
        with pytest.raises(Failed, match="failed"):
            read("log")
    with pytest.raises(Failed, match="failed"):
        bucket.create(KEYS[0], b"x")


def test_without_credentials_no_client_is_made(tmp_path, monkeypatch):
    aim_at(monkeypatch, "http://127.0.0.1:0")
    monkeypatch.setattr(s3, "S3Store", lambda *_, **__: pytest.fail("a client was made"))
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_SKIP_SIGNATURE", "false")
    with pytest.raises(InvalidInput, match="No credentials"):
        Bucket("s3://test/prefix", tmp_path)
