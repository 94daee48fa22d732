"""Create-only writes, on a real S3 server."""

import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rulecast_stream.archive.schema import ArchiveSchema
from rulecast_stream.core.errors import OutputFailed, StorageError, StorageOutage
from rulecast_stream.kafka.control.topic import ControlEntry
from rulecast_stream.rules.document import parse_document
from rulecast_stream.storage.atomic_folder import AtomicFolder
from rulecast_stream.storage.locations import list_tree, to_location
from rulecast_stream.storage.s3.server import S3Server
from rulecast_trainer.release.store import MODELS, JournalEntry, VersionStore
from tests.support.archive import Archive
from tests.support.deployment import above
from tests.support.relay import Relay
from tests.support.s3 import point_at

WRITERS = 6


def race(work):
    start = threading.Barrier(WRITERS)

    def racer(number):
        start.wait()
        return work(number)

    with ThreadPoolExecutor(WRITERS) as pool:
        return list(pool.map(racer, range(WRITERS)))


def test_of_racing_writers_exactly_one_takes_each_number_of_the_journal(bucket):
    store = VersionStore(bucket.root / "store")

    def append(writer, number):
        entries = {"rules": ControlEntry("rules", "m", f"{writer}".encode(), "store", number)}
        return store.append(MODELS, "m", JournalEntry(number, f"by {writer}", entries))

    for number in range(1, 16):
        won = race(lambda writer, number=number: append(writer, number))
        assert won.count(True) == 1
        assert store.journal_entry(MODELS, "m").action == f"by {won.index(True)}"


def test_racing_archivers_agree_on_every_columns_type(bucket):
    def add_columns(writer):
        schema = ArchiveSchema(AtomicFolder(bucket.root), 1000)
        for field in "abcde":
            schema.add([(field, [1, "x", True][writer % 3])])
        return schema.columns

    assert race(add_columns) == [ArchiveSchema(AtomicFolder(bucket.root), 1000).columns] * WRITERS


def test_a_write_whose_answer_is_lost_knows_its_own_file_from_anothers(bucket):
    with Relay(bucket.minio.port) as relay:
        folder = AtomicFolder(to_location(bucket.address, lambda: S3Server.find(relay.endpoint)))
        relay.drops_response = lambda method, path, status: (method, status) == ("PUT", 200)

        assert folder.add("file", b"same")
        assert [method for method, path in relay.requests if "/file" in path].count("PUT") == 2
        assert not folder.add("file", b"same")


def test_a_flush_that_arrived_but_seemed_to_fail_is_not_archived_twice(bucket):
    with Relay(bucket.minio.port) as relay:
        archive = Archive(bucket.address, s3={"endpoint": relay.endpoint})
        relay.drops_response = lambda method, path, status: path.endswith(".parquet")
        with pytest.raises(OutputFailed):
            archive.write([{"n": 1}])
        relay.drops_response = lambda *_: False

        archive.archiver.flush()

        assert [each.path.suffix for each in list_tree(archive.folder)].count(".parquet") == 1


def test_columns_that_were_added_just_before_an_outage_are_not_added_twice(bucket):
    with Relay(bucket.minio.port) as relay:
        folder = AtomicFolder(to_location(bucket.address, lambda: S3Server.find(relay.endpoint)))
        schema = ArchiveSchema(folder, 1000)
        relay.drops_response = lambda method, path, status: "000002" in path
        with pytest.raises(StorageOutage):
            schema.add([("n", 1)])
        relay.drops_response = lambda *_: False

        schema.add([("n", "text")])
        assert schema.columns == ArchiveSchema(folder, 1000).columns == {"n": "double"}


def test_a_write_that_fails_halfway_leaves_nothing(bucket):
    with pytest.raises(KeyError), AtomicFolder(bucket.root).create("file") as file:
        file.write(bytes(12 << 20))
        raise KeyError

    assert not (bucket.root / "file").exists()
    assert "Uploads" not in bucket.client.list_multipart_uploads(Bucket=bucket.root.bucket)


def test_a_server_that_ignores_the_condition_is_refused_before_anything_is_stored(monkeypatch):
    written = []

    class IgnoresConditions(BaseHTTPRequestHandler):
        def do_PUT(self):
            written.append(self.path)
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), IgnoresConditions) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        point_at(f"http://127.0.0.1:{server.server_port}", monkeypatch)
        with pytest.raises(StorageError, match="ignores conditional writes"):
            AtomicFolder(to_location("s3://lake/prefix")).add("file", b"")
        server.shutdown()

    assert set(written) == {"/lake/prefix/.create-only"}


def test_versions_of_any_name_keep_the_order_in_which_they_were_stored(bucket):
    store, names = VersionStore(bucket.root / "store"), ["z", "../../up", "ü %2F*", "a+b", ".."]
    saved = [store.save(parse_document(above("ms", 1, model="a/b", version=n))) for n in names]
    store.save(saved[0], {"rows": 1})

    assert store.versions("a/b") == names
    assert [store.document("a/b", name) for name in names] == saved
    assert [store.report("a/b", name) for name in names[:2]] == [{"rows": 1}, None]
