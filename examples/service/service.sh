# A remote collection, filtered and grouped. The argument is the URL of an OGC API collection or
# an ArcGIS layer of power plants, with the properties fuel and mw.
set -eu
url=${1:?give the URL of a collection}

craton info "$url"
craton sql --param "url=$url" -o out/capacity.csv '
    SELECT fuel, count(*) AS plants, sum(mw) AS mw FROM read($url)
    WHERE mw >= 10 AND ST_Intersects(geometry, ST_MakeEnvelope(-5, 0, 10, 60))
    GROUP BY fuel ORDER BY fuel'
