import pytest

from raindrop_playground import Store, open_store
from support.stores import load_table


@pytest.fixture(scope="package")
def chdb(tmp_path_factory):
    pytest.importorskip("chdb", reason="chdb is in the dependency group `backends`")
    import clickhouse_connect

    client = clickhouse_connect.get_client(interface="chdb", path=str(tmp_path_factory.mktemp("chdb")))
    yield client
    client.close()


@pytest.fixture
def store(tmp_path):
    return open_store(tmp_path / "traces.db")


@pytest.fixture(params=["sqlite", "clickhouse"])
def holding(request, store):
    """`holding(spans)` is a store with those spans, on each engine in turn."""

    def load(records):
        if request.param == "sqlite":
            store.write(records)
            return store
        from raindrop_playground.store.clickhouse import ClickHouse

        client = request.getfixturevalue("chdb")
        return Store(ClickHouse(client, load_table(client, records)))

    return load
