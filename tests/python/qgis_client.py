"""Uses a server as a user of QGIS would, with no screen, and prints what it finds as JSON.

It runs in the Python that has QGIS: `python3 qgis_client.py "host=... port=..." PICTURE`.
"""

import json
import os
import sys

os.environ["QT_QPA_PLATFORM"] = "offscreen"

from qgis import core
from qgis.PyQt.QtCore import QSize
from qgis.PyQt.QtGui import QColor

keywords, picture = sys.argv[1:]
application = core.QgsApplication([], False)
application.initQgis()
found = {"errors": []}


def note(message, tag, level):
    if tag == "PostGIS" and message.startswith("Erroneous"):
        found["errors"].append(message)


application.messageLog().messageReceived.connect(note)


def open_layer(table, more=""):
    layer = core.QgsVectorLayer(f"{keywords} {more} table={table}", "layer", "postgres")
    assert layer.isValid(), (table, found["errors"])
    return layer


def summary(layer):
    box = layer.extent()
    sides = [box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum()]
    return [layer.featureCount(), layer.crs().authid(), sides]


def names(layer, request):
    return sorted(feature["name"] for feature in layer.getFeatures(request))


def draw(layer, extent):
    layer.renderer().symbol().setColor(QColor("#2060c0"))
    settings = core.QgsMapSettings()
    settings.setLayers([layer])
    settings.setExtent(extent)
    settings.setOutputSize(QSize(400, 400))
    job = core.QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    job.renderedImage().save(picture)


def read():
    metadata = core.QgsProviderRegistry.instance().providerMetadata("postgres")
    tables = metadata.createConnection(keywords, {}).tables("public")
    found["tables"] = {
        table.tableName(): [
            core.QgsWkbTypes.displayString(it.wkbType) for it in table.geometryColumnTypes()
        ]
        for table in tables
    }
    plots = open_layer('"public"."plots" (geometry)')
    found["whole"] = summary(plots)
    found["estimated"] = summary(open_layer('"plots" (geometry)', "estimatedmetadata=true"))
    query = '"(SELECT * FROM plots WHERE n > 90)" (geometry)'
    found["query"] = summary(open_layer(query, "key=n"))
    found["fields"] = [[field.name(), field.typeName()] for field in plots.fields()]
    window = core.QgsFeatureRequest(core.QgsRectangle(1.2, 1.2, 2.2, 1.4))
    found["window"] = names(plots, window)
    matching = core.QgsFeatureRequest().setFilterExpression("n > 90 AND name LIKE '%7'")
    found["matching"] = names(plots, matching)
    last = plots.getFeature(next(plots.getFeatures(matching)).id())
    found["by key"] = [last[name] for name in ("name", "open", "tags", "owner")]
    extent = plots.extent()
    plots.setSubsetString("open")
    found["subset"] = plots.featureCount()
    draw(plots, extent)


def edit():
    source = core.QgsVectorLayer("Point?crs=EPSG:4326&field=name:string", "new", "memory")

    def point(layer, name, wkt):
        feature = core.QgsVectorLayerUtils.createFeature(layer, core.QgsGeometry.fromWkt(wkt))
        feature["name"] = name
        return feature

    source.dataProvider().addFeatures([point(source, name, "POINT(1 2)") for name in "abc"])
    target = f'{keywords} key=id table="public"."masts" (geom)'
    failure, message = core.QgsVectorLayerExporter.exportLayer(
        source, target, "postgres", source.crs()
    )
    assert not failure, message
    masts = open_layer('"public"."masts" (geom)')
    keys = {feature["name"]: feature.id() for feature in masts.getFeatures()}
    assert masts.startEditing()
    masts.addFeature(point(masts, "d", "POINT(3 4)"))
    masts.changeAttributeValue(keys["a"], masts.fields().indexOf("name"), "it's")
    masts.changeGeometry(keys["b"], core.QgsGeometry.fromWkt("POINT(5 6)"))
    masts.deleteFeature(keys["c"])
    assert masts.commitChanges(), masts.commitErrors()


read()
edit()
print(json.dumps(found), flush=True)
# QGIS can crash as Python frees its objects.
os._exit(0)
