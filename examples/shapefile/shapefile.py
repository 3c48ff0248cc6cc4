"""A Shapefile reprojected; range, nearest and join queries; a dissolve and a chart."""

import argparse

import craton

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--cluster", metavar="URL", help="the scheduler of a cluster to run on")
db = craton.connect(cluster=parser.parse_args().cluster)

counties = db.read("in/counties.shp").to_crs(5070)
airports = db.read("data/airports.csv")[["iata", "geometry"]].to_crs(5070)

window = (-800_000, 1_800_000, -600_000, 2_000_000)
counties.range_query(window)[["fips", "name"]].write("out/in_window.csv")

centres = counties.assign(geometry="ST_Centroid(geometry)")
centres.nearest(airports, k=2)[["fips", "iata"]].write("out/nearest.csv")

counts = counties.sjoin(airports, predicate="contains").groupby("state").agg(airports="count(*)")
counts.write("out/airports_per_state.csv")
counts.chart("bar").save("out/airports_per_state.html")

counties[["state", "geometry"]].dissolve("state").write("out/states.gpkg")
