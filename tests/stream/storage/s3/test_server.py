"""Finding the server, and saying why it fails."""

import pickle
import subprocess
import sys

import pytest

from rulecast_stream.config.settings import S3Settings
from rulecast_stream.core.errors import InvalidData, InvalidSettings, StorageError, StorageOutage
from rulecast_stream.datasets.listing import locate
from rulecast_stream.storage.atomic_folder import AtomicFolder
from rulecast_stream.storage.locations import to_location
from rulecast_stream.storage.s3.server import S3Server
from tests.support.deployment import clean_environment
from tests.support.launch import RULECAST
from tests.support.s3 import SECRET_KEY, Bucket, Minio, point_at


def test_settings_win_over_variables_and_variables_over_the_profile(monkeypatch, tmp_path):
    """No client is made here."""
    point_at("http://127.0.0.1:3", monkeypatch)
    (config := tmp_path / "config").write_text(
        "[default]\nregion = eu-north-1\nservices = own\n"
        "[services own]\ns3 =\n  endpoint_url = http://127.0.0.1:4\n"
    )
    monkeypatch.setenv("AWS_CONFIG_FILE", str(config))
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:2/")

    given = S3Settings(endpoint="http://127.0.0.1:1", region="eu-west-1", timeout="2s")
    assert given.server() == S3Server("http://127.0.0.1:1", "eu-west-1", 2)
    assert S3Server.find() == S3Server("http://127.0.0.1:2", "us-east-1")
    monkeypatch.delenv("AWS_ENDPOINT_URL_S3")
    assert S3Server.find().endpoint == "http://127.0.0.1:3"
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.delenv("AWS_REGION")
    assert S3Server.find() == S3Server("http://127.0.0.1:4", "eu-north-1")


def test_a_location_pickles_with_its_server_and_without_keys(bucket):
    location = to_location(f"S3A://{bucket.root.bucket}//a/b/")
    assert location.parent / "b" == location == pickle.loads(pickled := pickle.dumps(location))
    assert (str(location), location.server) == (f"{bucket.address}/a/b", bucket.root.server)
    assert SECRET_KEY.encode() not in pickled


@pytest.mark.parametrize(
    "address", ["s3://", "s3://me:hunter2@lake/a", "s3://lake/../a", "s3:/lake", "gs://hunter2"]
)
def test_a_bad_address_is_refused_and_not_repeated(address, monkeypatch, closed_port):
    point_at(f"http://127.0.0.1:{closed_port}", monkeypatch)
    with pytest.raises(InvalidData, match="address") as refusal:
        to_location(address)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("endpoint", ["127.0.0.1:9000", "http://me:hunter2@127.0.0.1:9000"])
def test_a_bad_endpoint_is_refused_and_not_repeated(endpoint, monkeypatch):
    point_at(endpoint, monkeypatch)
    with pytest.raises(InvalidSettings, match="needs an endpoint such as") as refusal:
        S3Server.find()
    assert "hunter2" not in str(refusal.value)


def test_what_is_missing_is_named(bucket):
    with pytest.raises(InvalidData, match=f"^{bucket.address}/absent: no such file or folder$"):
        locate(f"{bucket.address}/absent")
    with pytest.raises(StorageError, match=r"^s3://absent/key: no such bucket at http"):
        locate("s3://absent/key")


def test_a_hung_server_is_an_outage_for_reading_and_for_writing(bucket):
    location = to_location(bucket.address, S3Settings(timeout="500ms").server)
    with bucket.minio.hung():
        for request in ((location / "key").exists, AtomicFolder(location).prepare):
            with pytest.raises(StorageOutage, match=r"gave no answer in 0\.5 s$"):
                request()


def test_a_bucket_in_another_region_says_what_to_set(tmp_path, monkeypatch):
    with Minio(tmp_path, MINIO_SITE_REGION="eu-west-1") as minio:
        point_at(minio.endpoint, monkeypatch)
        address = Bucket(minio, "eu-west-1").put("events.jsonl", b"{}")
        monkeypatch.setenv("AWS_REGION", "us-west-2")
        with pytest.raises(StorageError, match=r"set AWS_REGION or s3\.region to eu-west-1$"):
            locate(address)
        monkeypatch.setenv("AWS_REGION", "eu-west-1")
        assert locate(address).read_bytes() == b"{}"


@pytest.mark.parametrize(
    ("variable", "cause"),
    [("AWS_ACCESS_KEY_ID", "not know the access key"), ("AWS_SECRET_ACCESS_KEY", "the secret key")],
)
def test_wrong_keys_give_one_line_that_does_not_show_them(bucket, tmp_path, variable, cause):
    variables = clean_environment() | {variable: "hunter2", "RULECAST_STORAGE": bucket.address}
    done = subprocess.run(
        [*RULECAST, "archive", "tidy"], cwd=tmp_path, env=variables, capture_output=True, text=True
    )
    (line,) = done.stderr.splitlines()
    assert (done.returncode, cause in line) == (1, True)
    assert "hunter2" not in line
    assert SECRET_KEY not in line


def test_local_storage_loads_no_s3_client():
    program = (
        "import sys, rulecast_stream.storage.atomic_folder, rulecast_stream.config.settings\n"
        "rulecast_stream.config.settings.Settings().archive_folder\n"
        "sys.exit('botocore' in sys.modules or 'pyarrow' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
