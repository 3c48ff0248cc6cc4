-- A Shapefile reprojected; range, nearest and join queries; and a dissolve.
-- craton sql --cluster URL runs the same file on a cluster.
CREATE VIEW counties AS
SELECT fips, name, state, ST_Transform(geometry, 5070) AS geometry FROM 'in/counties.shp';
CREATE VIEW airports AS
SELECT iata, ST_Transform(geometry, 5070) AS geometry FROM 'data/airports.csv';

COPY (
    SELECT fips, name FROM counties
    WHERE ST_Intersects(geometry, ST_MakeEnvelope(-800000, 1800000, -600000, 2000000))
) TO 'out/in_window.csv';

COPY (
    SELECT fips, iata FROM counties c JOIN airports a ON ST_KNN(ST_Centroid(c.geometry), a.geometry, 2)
) TO 'out/nearest.csv';

COPY (
    SELECT state, count(*) AS airports
    FROM counties c JOIN airports a ON ST_Contains(c.geometry, a.geometry) GROUP BY state
) TO 'out/airports_per_state.csv';

COPY (SELECT state, ST_Union(geometry) AS geometry FROM counties GROUP BY state) TO 'out/states.gpkg';

SELECT state, airports, repeat('#', airports / 2) AS chart
FROM 'out/airports_per_state.csv' ORDER BY airports DESC;
