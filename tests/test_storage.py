import pytest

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
