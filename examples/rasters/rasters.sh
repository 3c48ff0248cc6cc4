# Rasters of several bands to files that BigQuery accepts.
# Stop it at any moment and run it again: it does only the tiles that are missing.
set -eu

# The tiles are small only so that these small scenes have many.
craton polygonize 'in/scene-*.tif' -o out/polygons/ --for bigquery --tile-size 32
craton jobs out/polygons/

# Then: craton load bigquery out/polygons/ PROJECT.DATASET.TABLE
