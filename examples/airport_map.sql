-- Two layers: the states coloured by their number of airports, then the airports. From the repository root:
--   craton map -f examples/airport_map.sql -o airports.png --to-crs 5070 --title "Airports by state"
CREATE VIEW located AS
SELECT s.name, s.geometry AS state, a.geometry AS airport
FROM 'examples/data/states.geojson' s
JOIN 'examples/data/airports.csv' a ON ST_Contains(s.geometry, a.geometry)
WHERE a.lon BETWEEN -125 AND -66 AND a.lat BETWEEN 24 AND 50;

SELECT state, count(*) AS "Airports in the state" FROM located GROUP BY name, state ORDER BY name;
SELECT airport FROM located;
