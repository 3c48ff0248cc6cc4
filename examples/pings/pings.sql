-- CSV pings to Parquet and ORC, counted in states. The columns lon and lat make the geometry.
COPY 'in/pings-*.csv' TO 'out/pings.parquet' (layout 'hilbert');
COPY 'in/pings-*.csv' TO 'out/pings.orc';

COPY (
    SELECT s.name, count(*) AS pings, count(DISTINCT p.device) AS devices
    FROM 'data/states.geojson' s JOIN 'out/pings.orc' p ON ST_Contains(s.geometry, p.geometry)
    GROUP BY s.name ORDER BY pings DESC
) TO 'out/pings_per_state.csv';
