"""A remote collection, filtered and grouped."""

import argparse

import craton

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("url", help="an OGC API collection or an ArcGIS layer, with fuel and mw")
plants = craton.connect().read(parser.parse_args().url)

large = plants.filter("mw >= $1", 10).range_query((-5, 0, 10, 60))
capacity = large.groupby("fuel").agg(plants="count(*)", mw=("mw", "sum"))
capacity.sort_values("fuel").write("out/capacity.csv")
