import pytest

from tests.support.archive import Archive


@pytest.fixture(params=["disk", "s3"])
def archive(request, tmp_path):
    return Archive(
        tmp_path if request.param == "disk" else request.getfixturevalue("bucket").address
    )


@pytest.fixture
def local_archive(tmp_path):
    return Archive(tmp_path)
