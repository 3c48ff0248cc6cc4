"""Services from a cluster's workers, and from a server that is kept to its folder."""

# ruff: noqa: F401, F811 (fixtures)

from fake_services import TOKEN
from serving import error
from test_earth_engine import ASSET, engine, save_credentials


def test_workers_share_the_ranges_and_find_their_own_credentials(craton, engine, make_cluster):
    save_credentials(engine)
    cluster, engine.latency = make_cluster(), 0.05
    options = f"endpoint => '{engine.url}', chunk_size => 20, concurrency => 4"
    keyed, plain = (f"earth_engine('{ASSET}', {options}{key})" for key in [", key => 'id'", ""])
    window = "ST_Intersects(geometry, ST_MakeEnvelope(-3, 1, 4, 4))"
    for sql in [
        f"SELECT * FROM {keyed} ORDER BY id",
        f"SELECT fuel, sum(id) FROM {plain} WHERE {window} GROUP BY fuel ORDER BY fuel",
        f"SELECT id FROM {keyed} WHERE id % 100 = 42 LIMIT 2",
        f"SELECT count(*) FROM {keyed}",
    ]:
        assert cluster.rows(sql) == craton.rows(sql)
    assert engine.peak <= 4
    engine.forget()
    union = f"SELECT id FROM {keyed} UNION ALL SELECT id FROM {engine.table()}"
    assert sorted(cluster.rows(union)) == [(n // 2,) for n in range(600)]
    tokens = {seen.headers["Authorization"] for seen in engine.requests if ":" in seen.route}
    assert len(tokens - {f"Bearer {TOKEN}"}) > 1
    engine.tamper = lambda page: [f for f in page if f["id"] != "p250"]
    assert "but gave" in craton.fails("sql", f"SELECT sum(id) FROM {keyed}", *cluster.flags)


def test_a_server_asks_no_service(engine, serve):
    connection = serve().connect()
    for table in [
        engine.table(),
        f"arcgis('{engine.url}/FeatureServer/0')",
        f"'{engine.url}/collections/plants'",
        f"'{engine.url}/api/download/v1/items/abc/geojson'",
    ]:
        assert "no web service" in error(connection, f"SELECT * FROM {table}")
    assert engine.requests == []
