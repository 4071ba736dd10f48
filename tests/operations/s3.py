"""A real S3 server on loopback, which enforces the policy of docs/security.md."""

import json
import os
import re
import secrets
import shutil
import subprocess
from contextlib import contextmanager, suppress

import pytest
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session
from s3fs import S3FileSystem

from tests.service.rig.broker import ROOT, free_port
from tests.service.rig.waiting import wait_until

BUCKET, PREFIX = "platform", "services/trustream"
STATE = f"s3://{BUCKET}/{PREFIX}"


def documented_policy(without):
    text = re.search(r"(?s)```json\n(.*?)```", (ROOT / "docs/security.md").read_text())[1]
    policy = json.loads(text.replace("BUCKET", BUCKET).replace("PREFIX", PREFIX))
    for statement in policy["Statement"]:
        statement["Action"] = [action for action in statement["Action"] if action not in without]
    return json.dumps(policy)


class Minio:
    def __init__(self, monkeypatch):
        self.address, self.password = f"127.0.0.1:{free_port()}", secrets.token_hex(16)
        self._setenv = monkeypatch.setenv
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        variables = {
            "AWS_ENDPOINT_URL": f"http://{self.address}",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "owner",
            "AWS_SECRET_ACCESS_KEY": self.password,
            "no_proxy": "127.0.0.1",
        }
        for name, value in variables.items():
            self._setenv(name, value)
        self.owner, self._tokens = map(Session().create_client, ("s3", "sts"))

    def has_bucket(self):
        with suppress(BotoCoreError, ClientError):
            return self.owner.create_bucket(Bucket=BUCKET)

    def log_in(self, without=()):
        """For every store that is opened, and every process that is started, from now on."""
        keys = self._tokens.assume_role(
            RoleArn="arn:minio:iam:::role/unused",
            RoleSessionName="trustream",
            Policy=documented_policy(without),
        )["Credentials"]
        self._setenv("AWS_ACCESS_KEY_ID", keys["AccessKeyId"])
        self._setenv("AWS_SECRET_ACCESS_KEY", keys["SecretAccessKey"])
        self._setenv("AWS_SESSION_TOKEN", keys["SessionToken"])
        S3FileSystem.clear_instance_cache()

    def objects(self):
        return [
            each["Key"] for each in self.owner.list_objects_v2(Bucket=BUCKET).get("Contents", [])
        ]


@contextmanager
def serving_s3(folder, monkeypatch):
    program = shutil.which("minio") or pytest.skip("`minio` is not on the PATH: install MinIO")
    minio = Minio(monkeypatch)
    variables = {"HOME": str(folder), "MINIO_ROOT_USER": "owner"}
    variables |= {"MINIO_ROOT_PASSWORD": minio.password}
    variables |= dict.fromkeys(["MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"], "off")
    (data := folder / "data").mkdir(parents=True)
    command = [program, "server", "--quiet", f"--address={minio.address}", data]
    with subprocess.Popen(command, env=variables) as process:
        try:
            wait_until(minio.has_bucket, "MinIO")
            yield minio
        finally:
            process.kill()
