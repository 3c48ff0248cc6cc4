-- A remote collection, filtered and grouped. Give --param url=URL, for an OGC API collection or
-- an ArcGIS layer of power plants, with the properties fuel and mw.
CREATE VIEW large_plants AS
SELECT * FROM read($url)
WHERE mw >= 10 AND ST_Intersects(geometry, ST_MakeEnvelope(-5, 0, 10, 60));

-- Its pushed_filter is what the server tests.
EXPLAIN SELECT fuel FROM large_plants;

COPY (
    SELECT fuel, count(*) AS plants, sum(mw) AS mw FROM large_plants GROUP BY fuel ORDER BY fuel
) TO 'out/capacity.csv';
