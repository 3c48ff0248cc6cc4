-- Rasters of several bands to files that BigQuery accepts.
-- COPY writes all or nothing, so if it is stopped it begins again. rasters.sh resumes.
COPY (SELECT * FROM polygonize('in/scene-*.tif', target => 'bigquery')) TO 'out/polygons_by_sql/';

SELECT band, value AS class, round(sum(ST_Area(geometry::geography)) / 1e4) AS hectares
FROM 'out/polygons_by_sql/' GROUP BY band, class ORDER BY band, class;
