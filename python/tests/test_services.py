"""Web services as frames, against the stand-ins that the command's tests use."""

import ee
import pytest
from ee import apitestcase
from fake_arcgis import LAYER, ArcGis
from fake_earth_engine import ASSET, EarthEngine
from fake_services import TOKEN, plants, running

import craton


@pytest.fixture(autouse=True)
def direct(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def test_an_asset_or_a_computed_collection_of_earth_engine(db, monkeypatch):
    # The official client's own test case starts it without a network.
    case = apitestcase.ApiTestCase()
    case.setUp()
    computed = ee.FeatureCollection(ASSET).filter(ee.Filter.eq("fuel", 'O\'Hara "gas"'))
    with running(EarthEngine(plants(60))) as service:
        monkeypatch.setenv("GCE_METADATA_HOST", service.url.removeprefix("http://"))
        options = {"project": "my-project", "endpoint": service.url, "token": TOKEN}
        assert db.earth_engine(ASSET, **options).count() == 60
        found = db.read(computed, chunk_size=4, **options).to_geopandas()
    case.tearDown()
    assert (found["id"].tolist(), found.crs) == (list(range(4, 60, 6)), 4326)


def test_a_frames_steps_reach_the_service(db):
    with running(ArcGis(plants(300))) as service:
        layer = db.arcgis(service.url + LAYER)
        assert layer.filter("objectid = $1", 78).to_pandas()["id"].tolist() == [77]
        assert service.pages == [1]
        with pytest.raises(craton.PlanError, match=r'no option a"\) --'):
            db.ogc_features(service.url, **{'a") --': 1})
