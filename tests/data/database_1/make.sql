-- This made town.ducklake, in the first stored format. Later releases must open that file as it is.
CREATE SCHEMA survey;
CREATE TABLE wells (id serial PRIMARY KEY, name varchar(20) NOT NULL UNIQUE, depth float8 DEFAULT 2 * 4, geom geometry(Point, 25832));
INSERT INTO wells (name, depth, geom) VALUES ('north', 12.5, 'POINT(500000 5400000)'), ('south', 3, 'POINT(500000 5300000)');
INSERT INTO wells (name) VALUES ('east');
DELETE FROM wells WHERE name = 'south';
ALTER TABLE wells RENAME COLUMN name TO label;
COMMENT ON TABLE wells IS 'Made-up wells';
CREATE TABLE survey.routes (path geography(LineString), took interval, notes jsonb, stops int[]);
INSERT INTO survey.routes VALUES ('LINESTRING(0 0, 1 0)', '1 day 2 hours', '{"by": "bike"}', ARRAY[1, 3]);
CREATE VIEW survey.deep AS SELECT label FROM wells WHERE depth > 10;
