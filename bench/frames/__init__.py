"""Craton's Python package against GeoPandas, on GeoDataFrames that are in memory."""
