"""A real S3 server on loopback: MinIO, from conda-forge's `minio-server`."""

import http.client
import os
import shutil
import signal
import ssl
import subprocess
import uuid
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import pytest

from rulecast_stream.storage.locations import list_tree
from rulecast_stream.storage.s3.clients import write_client
from rulecast_stream.storage.s3.path import S3Path
from rulecast_stream.storage.s3.server import S3Server
from tests.support.deployment import until
from tests.support.kafka import free_port

ACCESS_KEY, SECRET_KEY = "test-access-key", "test-secret-key"

_INSTALLED = Path(__file__).parents[2] / ".cache" / "s3" / "bin"


def variables_for(endpoint):
    """Every variable that keeps a client from looking beyond this endpoint."""
    return {
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }


def point_at(endpoint, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AWS_", "RULECAST_S3_"))]:
        monkeypatch.delenv(name)
    for name, value in variables_for(endpoint).items():
        monkeypatch.setenv(name, value)


def installed(program, package):
    found = shutil.which(program) or shutil.which(program, path=_INSTALLED)
    return found or pytest.skip(f"needs {package} from conda-forge, on PATH or in .cache/s3")


def answers(port, path, certificate=None):
    connect = http.client.HTTPConnection
    if certificate:
        context = ssl.create_default_context(cafile=certificate)
        connect = partial(http.client.HTTPSConnection, context=context)
    with closing(connect("127.0.0.1", int(port), timeout=10)) as connection:
        try:
            connection.request("GET", path)
            return connection.getresponse().status == 200
        except OSError:
            return False


class Minio:
    def __init__(self, folder, *, tls=False, **variables):
        """With `tls`, its key and certificate must be in FOLDER/.minio/certs."""
        self._program = installed("minio", "minio-server")
        self.port, self._folder = free_port(), folder
        self.endpoint = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self._certificate = folder / ".minio/certs/public.crt" if tls else None
        self._variables = variables | {
            "HOME": str(folder),
            "MINIO_ROOT_USER": ACCESS_KEY,
            "MINIO_ROOT_PASSWORD": SECRET_KEY,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }

    def start(self):
        command = [self._program, "server", self._folder / "data", "--quiet"]
        with (self._folder / "minio.log").open("a") as log:
            self.process = subprocess.Popen(
                [*command, "--address", f"127.0.0.1:{self.port}"],
                env=self._variables,
                stdout=log,
                stderr=log,
            )
        until(self._is_ready, (self._folder / "minio.log").read_text)

    def kill(self):
        self.process.kill()
        self.process.wait()

    @contextmanager
    def down(self):
        self.kill()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def hung(self):
        """Connections are accepted, but no request is served until the block ends."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def _is_ready(self):
        assert self.process.poll() is None, (self._folder / "minio.log").read_text()
        return answers(self.port, "/minio/health/cluster", self._certificate)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


class Bucket:
    """A new bucket. This process's variables must point at the server."""

    def __init__(self, minio, region="us-east-1"):
        self.minio, self.variables = minio, variables_for(minio.endpoint)
        self.root = S3Path(S3Server(minio.endpoint, region), f"test-{uuid.uuid4().hex[:8]}")
        self.address, self.client = str(self.root), write_client(self.root.server)
        self.client.create_bucket(Bucket=self.root.bucket)

    def put(self, key, content):
        self.client.put_object(Bucket=self.root.bucket, Key=key, Body=content)
        return f"{self.address}/{key}"

    def upload(self, path, key):
        """Uploads a file or a whole folder, and returns its address."""
        if path.is_file():
            return self.put(key, path.read_bytes())
        for file in list_tree(path):
            self.put(f"{key}/{file.path.relative_to(path)}", file.path.read_bytes())
        return f"{self.address}/{key}"

    def serve(self, site, **s3_settings):
        """Make it the storage of a `Deployment`."""
        others = {k: v for k, v in site.environment.items() if not k.startswith("AWS_")}
        site.environment = others | self.variables
        site.configure(storage=f"{self.address}/rulecast", s3=s3_settings)


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """A test may stop it, if it starts it again."""
    with Minio(tmp_path_factory.mktemp("minio")) as minio:
        yield minio


@pytest.fixture
def bucket(s3, monkeypatch):
    point_at(s3.endpoint, monkeypatch)
    return Bucket(s3)
