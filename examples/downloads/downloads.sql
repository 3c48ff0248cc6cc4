-- Yearly GeoJSON downloads to CSV. A column that a year lacks is empty there.
COPY (
    SELECT * EXCLUDE (file), regexp_match(file, '(\d{4})\.geojson')[1] AS year
    FROM read('in/20*.geojson', flatten => true, source_column => 'file')
) TO 'out/all_years.csv' (geometry 'xy');
