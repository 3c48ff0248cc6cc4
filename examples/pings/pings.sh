# CSV pings to Parquet and ORC, counted in states. The columns lon and lat make the geometry.
set -eu

craton convert 'in/pings-*.csv' out/pings.parquet --write layout=hilbert
craton convert 'in/pings-*.csv' out/pings.orc
craton sql -o out/pings_per_state.csv "
    SELECT s.name, count(*) AS pings, count(DISTINCT p.device) AS devices
    FROM 'data/states.geojson' s JOIN 'out/pings.parquet' p ON ST_Contains(s.geometry, p.geometry)
    GROUP BY s.name ORDER BY pings DESC"
