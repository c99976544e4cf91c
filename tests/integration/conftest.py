import os
from typing import NamedTuple

import pytest
import s3_server


class Place(NamedTuple):
    url: str  # of an empty prefix, such as s3://team/3fa1c2
    storage_options: dict
    client: object  # an s3fs file system


@pytest.fixture(scope="session")
def s3_running(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        with s3_server.running(tmp_path_factory.mktemp("s3")) as server:
            yield server


@pytest.fixture
def s3(s3_running, monkeypatch):
    """A place of the test's own on a real S3 server, to which the environment leads."""
    for name, value in s3_running.environment.items():
        monkeypatch.setenv(name, value)
    url = f"s3://{s3_server.BUCKET}/{os.urandom(4).hex()}"
    return Place(url, s3_running.storage_options, s3_running.client())
