-- The ten US states with the most airports. From the repository root:
--   craton sql -f examples/airports_per_state.sql
SELECT s.name AS state, count(*) AS airports
FROM 'examples/data/states.geojson' s
JOIN 'examples/data/airports.csv' a ON ST_Contains(s.geometry, ST_Point(a.lon, a.lat))
GROUP BY s.name
ORDER BY airports DESC, s.name
LIMIT 10;
