"""The Python package and a catalog."""

import os

import boto3
import drawstring
import pytest
from moto.server import ThreadedMotoServer


@pytest.fixture
def glue(monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ENDPOINT_URL_GLUE", "http://{}:{}".format(*server.get_host_and_port()))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name, value in {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test", "REGION": "eu-north-1"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    yield boto3.client("glue", "eu-north-1", endpoint_url=os.environ["AWS_ENDPOINT_URL_GLUE"])
    server.stop()


def test_a_synced_table_opens_by_its_name(glue, tmp_path):
    orders = drawstring.Table.create(tmp_path / "orders", key="id")
    orders.write([{"id": 1}])
    orders.sync("glue://lake.orders")
    assert [table["Name"] for table in glue.get_tables(DatabaseName="lake")["TableList"]] == ["orders"]
    drawstring.Table.open("glue://lake.orders").write([{"id": 2}])
    assert sorted(orders.read().to_arrow()["id"].to_pylist()) == [1, 2]
    with pytest.raises(drawstring.DrawstringError, match="the catalog has no table"):
        drawstring.Table.open("glue://lake.absent")
