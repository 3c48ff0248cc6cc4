# Yearly GeoJSON downloads to CSV. A source may be a URL, as in 2021=https://example.org/2021.geojson.
set -eu

craton convert 'in/20*.geojson' 'out/years/{stem}.csv' --flatten --write geometry=xy
craton convert 'in/20*.geojson' out/all_years.csv --flatten --write geometry=xy --source-column=year
