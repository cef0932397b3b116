import pytest
from botocore.exceptions import EndpointConnectionError

from depmask import storage
from depmask.errors import UserError


@pytest.fixture(params=["local", "s3"])
def folder(request, tmp_path):
    return str(tmp_path / "run [1]") if request.param == "local" else request.getfixturevalue("s3_bucket") + "/run"


def test_a_failed_write_leaves_the_old_file_and_nothing_else(folder):
    url = storage.join(folder, "file")
    storage.write_bytes(url, b"old")

    def write_and_fail():
        with storage.atomic_writer(url) as stream:
            stream.write(b"new")
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        write_and_fail()
    assert storage.read_bytes(url) == b"old"
    assert storage.list_names(folder) == ["file"]


def test_folders_are_listed_copied_and_removed(folder):
    assert storage.list_names(folder) == []
    for name in ("a", "inner/b"):
        storage.write_bytes(storage.join(folder, name), name.encode())
    assert storage.list_names(folder) == ["a", "inner"]
    with storage.local_copy(folder) as copy:
        assert (copy / "inner" / "b").read_bytes() == b"inner/b"
    storage.remove(storage.join(folder, "inner"))
    assert storage.list_names(folder) == ["a"]


def test_an_unknown_kind_of_url_is_refused():
    with pytest.raises(UserError, match="ftp:// is not supported"):
        storage.exists("ftp://127.0.0.1/file")


def test_an_upload_rides_out_an_outage_and_a_long_one_is_named(s3_bucket, monkeypatch):
    filesystem = storage.resolve(s3_bucket)[0]
    put_file, failures = filesystem.put_file, [1, 1]

    def failing_put(*arguments):
        if failures and failures.pop():
            raise EndpointConnectionError(endpoint_url="the server")
        put_file(*arguments)

    monkeypatch.setattr(filesystem, "put_file", failing_put)
    monkeypatch.setattr(storage, "RETRY_SECONDS", (0, 0))
    storage.write_bytes(f"{s3_bucket}/file", b"first")
    failures += [1, 1, 1]
    with pytest.raises(OSError, match="/file: Could not connect"):
        storage.write_bytes(f"{s3_bucket}/file", b"second")
    assert storage.read_bytes(f"{s3_bucket}/file") == b"first"
