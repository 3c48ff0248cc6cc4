"""Reading Earth Engine with Craton and with Dask, from a stand-in that has latency."""
