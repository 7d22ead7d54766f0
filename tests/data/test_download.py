import hashlib
import http.server
import io
import socket
import tarfile
import threading
import zipfile

import pytest

from creole_mt import CreoleMTError
from creole_mt.data import catalogue, download
from creole_mt.data.download import RemoteFile, fetch

CONTENT = b"Bondye renmen tout moun.\n" * 100


@pytest.fixture
def server():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests += 1
            body = {"/whole": CONTENT, "/cut": CONTENT[:100], "/altered": CONTENT.upper()}.get(self.path, b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(CONTENT) if body else 0))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = 0
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def remote(port, path):
    return RemoteFile("set/file.txt", f"http://127.0.0.1:{port}/{path}", hashlib.sha256(CONTENT).hexdigest())


def test_a_download_shows_progress_and_is_cached_while_intact(server, capsys):
    file = remote(server.server_port, "whole")
    assert fetch(file).read_bytes() == CONTENT and "100%" in capsys.readouterr().err
    fetch(file).write_bytes(b"damaged")
    assert server.requests == 1
    assert fetch(file).read_bytes() == CONTENT and server.requests == 2


# urllib3 notices a short body from version 2 on; before that, the checksum does.
@pytest.mark.parametrize(
    ("path", "cause"), [("cut", "Could not download|checksum"), ("altered", "checksum"), ("gone", "404")]
)
def test_a_bad_download_leaves_nothing(server, tmp_path, path, cause):
    with pytest.raises(CreoleMTError, match=cause):
        fetch(remote(server.server_port, path))
    assert not [found for found in (tmp_path / "cache").rglob("*") if found.is_file()]


def test_no_network_says_how_to_pass_own_files():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(CreoleMTError, match=r"CREOLE_MT_MIRROR.*`src_file`"):
            fetch(remote(deaf.getsockname()[1], "whole"))


def test_the_mirror_comes_first_and_is_checked(server, tmp_path, monkeypatch):
    file, copy = remote(server.server_port, "whole"), tmp_path / "mirror/set/file.txt"
    monkeypatch.setenv("CREOLE_MT_MIRROR", str(tmp_path / "mirror"))
    with pytest.raises(CreoleMTError, match="not a folder"):
        fetch(file)
    copy.parent.mkdir(parents=True)
    copy.write_bytes(CONTENT)
    assert fetch(file) == copy and server.requests == 0
    copy.write_bytes(CONTENT[1:])
    with pytest.raises(CreoleMTError, match="checksum"):
        fetch(file)


def test_checks_for_files_with_no_known_sha256(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"hello\n")
    assert download.git_blob_sha1(path) == "ce013625030ba8dba906f756967f9e9ca394464a"  # git hash-object
    path.write_bytes(b"40001001\tSin\tsome text\r\n40001002\tSin\r\n")
    assert download.labels_sha256(path) == hashlib.sha256(b"40001001 Sin\n40001002 Sin").hexdigest()

    tarred = RemoteFile("", "", {}, download.flores_line_counts)
    tarfile.open(path, "w:gz").close()
    assert tarred.is_intact(path)
    path.write_bytes(path.read_bytes()[:-8] + b"CRC!" + path.read_bytes()[-4:])
    assert not tarred.is_intact(path)

    zipped = RemoteFile("", "", {"a.jsonl": 2}, download.zip_record_counts)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.jsonl", "{}\n{}\n")
    assert zipped.is_intact(path)
    path.write_bytes(path.read_bytes()[:-30])
    assert not zipped.is_intact(path)

    with tarfile.open(path, "w:gz") as archive:
        for split, count in (("dev", 997), ("devtest", 1012)):
            member = tarfile.TarInfo(f"./flores200_dataset/{split}/hat_Latn.{split}")
            member.size = 2 * count
            archive.addfile(member, io.BytesIO(b"a\n" * count))
    assert catalogue.DATASETS["flores"].files["archive"].is_intact(path)


def test_the_catalogue_agrees_with_the_mirror(mirror):
    files = [file for dataset in catalogue.DATASETS.values() for file in dataset.files.values()]
    mirrored = [file for file in files if (mirror / file.name).exists()]
    assert len({file.name for file in mirrored}) >= 31
    assert [file.name for file in mirrored if not file.is_intact(mirror / file.name)] == []


def test_the_download_command_lists_licences_and_explains_staple(cli):
    assert "CC BY-SA 4.0 (Ron Smith)" in cli("download").out
    assert "yourself" in cli.refusal("download", "staple")
