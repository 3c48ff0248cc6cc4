"""Yearly GeoJSON downloads to CSV. A column that a year lacks is empty there."""

import craton

db = craton.connect()
years = db.read("in/20*.geojson", flatten=True, source_column="file")
years = years.assign(year=r"regexp_match(file, '(\d{4})\.geojson')[1]").drop("file")
print(years.write("out/all_years.csv", geometry="xy"), "rows")
