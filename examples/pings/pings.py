"""CSV pings to Parquet and ORC, counted in states. The columns lon and lat make the geometry."""

import craton

db = craton.connect()
pings = db.read("in/pings-*.csv")
pings.write("out/pings.parquet", layout="hilbert")
pings.write("out/pings.orc")

located = db.read("out/pings.parquet").sjoin("data/states.geojson", predicate="within")
counts = located.groupby("name").agg(pings="count(*)", devices=("device", "nunique"))
counts.sort_values("pings", ascending=False).write("out/pings_per_state.csv")
