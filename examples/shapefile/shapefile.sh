# A Shapefile reprojected; range, nearest and join queries; a dissolve and a map.
# Arguments go to every command, so --cluster URL runs it all on a cluster.
set -eu

craton convert in/counties.shp out/counties.parquet --to-crs EPSG:5070 "$@"
craton convert data/airports.csv out/airports.parquet --to-crs EPSG:5070 "$@"

craton sql -o out/in_window.csv "$@" "
    SELECT fips, name FROM 'out/counties.parquet'
    WHERE ST_Intersects(geometry, ST_MakeEnvelope(-800000, 1800000, -600000, 2000000))"

craton sql -o out/nearest.csv "$@" "
    SELECT c.fips, a.iata FROM 'out/counties.parquet' c
    JOIN 'out/airports.parquet' a ON ST_KNN(ST_Centroid(c.geometry), a.geometry, 2)"

craton sql -o out/airports_per_state.csv "$@" "
    SELECT c.state, count(*) AS airports FROM 'out/counties.parquet' c
    JOIN 'out/airports.parquet' a ON ST_Contains(c.geometry, a.geometry) GROUP BY c.state"

craton sql -o out/states.gpkg "$@" "
    SELECT state, ST_Union(geometry) AS geometry FROM 'out/counties.parquet' GROUP BY state"

craton map -o out/airports_per_state.png --title "Airports by state" "$@" "
    SELECT * FROM 'out/states.gpkg' JOIN 'out/airports_per_state.csv' USING (state)"
