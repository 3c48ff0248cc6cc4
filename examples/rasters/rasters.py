"""Rasters of several bands to files that BigQuery accepts.

Stop it at any moment and run it again: it does only the tiles that are missing.
"""

import craton

db = craton.connect()
# The tiles are small only so that these small scenes have many.
print(db.polygonize_to("in/scene-*.tif", "out/polygons/", target="bigquery", tile_size=32))
db.sql("SELECT file, band, state, rows FROM jobs('out/polygons/')").show()
