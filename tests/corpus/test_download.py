import hashlib
import random
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from depmask.cli import main

WHOLE = "enwiki-20260101-pages-articles-multistream.xml.bz2"
PARTS = [
    f"enwiki-20260101-pages-articles-multistream{part}.bz2"
    for part in ("1.xml-p1p9", "2.xml-p10p99", "10.xml-p100p999")
]
CONTENT = random.Random(0).randbytes(300_000)


class Mirror(BaseHTTPRequestHandler):
    """Serves `server.files`, and commits one of `server.faults` on each request for a dump."""

    def do_GET(self):
        body, status, fault = self.server.files.get(self.path), 200, None
        if self.path.endswith(".bz2"):
            self.server.ranges.append(self.headers["Range"])
            fault = self.server.faults.pop(0) if self.server.faults else None
        if body is None or fault == "busy":
            return self.send_error(503 if fault else 404)
        if self.headers["Range"] and fault != "no ranges":
            body, status = body[int(self.headers["Range"][6:-1]) :], 206
            if not body:
                return self.send_error(416)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write({"hang up": body[: 2**16], "garble": body[::-1]}.get(fault, body))

    def log_message(self, *_):
        pass


def publish(server, folder, names):
    listing = "".join(f"{hashlib.sha1(CONTENT).hexdigest()}  {name}\n" for name in names)
    server.files[f"/enwiki/{folder}/enwiki-{folder}-sha1sums.txt"] = listing.encode("ascii")
    server.files |= {f"/enwiki/{name[7:15]}/{name}": CONTENT for name in names}


@pytest.fixture
def mirror(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("depmask.corpus.download.time.sleep", lambda _: None)
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.files, server.faults, server.ranges = {}, [], []
        for folder in ("latest", "20260101"):
            publish(server, folder, [*sorted(PARTS), WHOLE, WHOLE.replace(".xml", "-index.txt")])
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def download(mirror, tmp_path):
    address = f"http://127.0.0.1:{mirror.server_port}"
    return lambda *flags: main(["download", "wikipedia", "--output", str(tmp_path), "--mirror", address, *flags])


def held(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_dump_is_fetched_once(download, mirror, tmp_path, capsys):
    download()
    download("--date", "20260101")
    assert held(tmp_path) == {WHOLE: CONTENT}
    assert mirror.ranges == [None]
    assert capsys.readouterr().out == f"{tmp_path / WHOLE}\n" * 2


def test_parts_come_in_numerical_order(download, tmp_path):
    download("--parts", "2")
    assert sorted(held(tmp_path)) == PARTS[:2]


def test_a_broken_connection_resumes_where_it_stopped(download, mirror, tmp_path):
    mirror.faults = ["hang up", "busy", "hang up"]
    download("--retries", "1")
    assert held(tmp_path) == {WHOLE: CONTENT}
    assert mirror.ranges == [None, "bytes=65536-", "bytes=65536-", "bytes=131072-"]


def test_a_rerun_finishes_the_dump_it_began_though_a_newer_one_is_out(download, mirror, tmp_path):
    mirror.faults = ["hang up", "busy"]
    with pytest.raises(SystemExit):
        download("--retries", "0")
    assert list(held(tmp_path)) == [f".{WHOLE}.partial"]
    publish(mirror, "latest", [WHOLE.replace("0101", "0201")])
    download()
    assert held(tmp_path) == {WHOLE: CONTENT}
    assert mirror.ranges[-1] == "bytes=65536-"


@pytest.mark.parametrize(("kept", "faults"), [(1000, ["no ranges"]), (len(CONTENT), [])])
def test_odd_resumptions(download, mirror, tmp_path, kept, faults):
    (tmp_path / f".{WHOLE}.partial").write_bytes(CONTENT[:kept])
    mirror.faults = list(faults)
    download()
    assert held(tmp_path) == {WHOLE: CONTENT}


def test_a_wrong_checksum_leaves_nothing(download, mirror, tmp_path, capsys):
    mirror.faults = ["garble"]
    with pytest.raises(SystemExit):
        download()
    assert "wrong SHA-1" in capsys.readouterr().err
    assert held(tmp_path) == {}


def test_a_file_that_differs_is_reported_and_kept(download, tmp_path, capsys):
    (tmp_path / WHOLE).write_bytes(b"mine")
    with pytest.raises(SystemExit):
        download()
    assert "not the published one" in capsys.readouterr().err
    assert held(tmp_path) == {WHOLE: b"mine"}


@pytest.mark.parametrize(
    ("date", "message"), [("19990101", "HTTP 404"), ("20260301", "no finished multistream"), ("May", "YYYYMMDD")]
)
def test_a_date_without_a_dump_is_one_line(download, mirror, capsys, date, message):
    publish(mirror, "20260301", [PARTS[0].replace("0101", "0301")])
    with pytest.raises(SystemExit):
        download("--date", date)
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
