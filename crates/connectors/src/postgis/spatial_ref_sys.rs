//! A database's numbers for CRSs, which need not be EPSG's.

use craton_types::Crs;
use datafusion::common::{Result, exec_datafusion_err, exec_err};

use super::connection::{Connection, database_error};

/// PostGIS leaves the SRIDs from here to 998999 to its users.
const FIRST_OWN_SRID: i32 = 910_000;

/// PostGIS as one database has it.
#[derive(Debug, Clone)]
pub struct Postgis {
    /// The quoted name of its schema, which may not be on the search path.
    pub schema: String,
}

impl Postgis {
    /// It, if it is installed.
    pub async fn find(connection: &Connection) -> Result<Option<Self>> {
        let sql =
            "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'postgis'";
        let row = connection.query_typed_opt(sql, &[]).await.map_err(database_error)?;
        Ok(row.map(|row| Self { schema: row.get(0) }))
    }

    /// The CRS that the database numbers `srid`.
    pub async fn crs(&self, connection: &Connection, srid: i32) -> Result<Option<Crs>> {
        let usual = Crs::from_srid(srid.into());
        let sql = format!(
            "SELECT auth_name || ':' || auth_srid, nullif(trim(srtext), ''), nullif(trim(proj4text), '') \
             FROM {}.spatial_ref_sys WHERE srid = {srid}",
            self.schema
        );
        let Some(row) = connection.query_typed_opt(&sql, &[]).await.map_err(database_error)? else {
            return Ok(usual);
        };
        let [code, wkt, proj]: [Option<&str>; 3] = [0, 1, 2].map(|column| row.get(column));
        // People make up codes for their own CRSs, so a code counts only if it is a known one.
        let named = code.and_then(|code| Crs::parse(code).ok()?);
        if let Some(named) = named.filter(|crs| crs.is_lon_lat() || crs.to_projjson().is_ok()) {
            return Ok(Some(named));
        }
        wkt.or(proj).map_or(Ok(usual), Crs::parse)
    }

    /// The database's number for `crs`. If it has none, the CRS is added to its table.
    pub async fn srid(&self, connection: &Connection, crs: &Crs) -> Result<i32> {
        if let Some(usual) = crs.srid()
            && self.has(connection, usual).await?
            && self.crs(connection, usual).await?.as_ref() == Some(crs)
        {
            return Ok(usual);
        }
        let table = format!("{}.spatial_ref_sys", self.schema);
        let texts =
            crs.to_gdal().map(|definition| (definition.to_wkt(), definition.to_proj_string()))?;
        let (Some(wkt), proj) = texts else {
            return exec_err!("the CRS {crs} cannot be written as WKT");
        };
        let (authority, code) =
            crs.code().and_then(|(name, code)| Some((name, code.parse::<i32>().ok()?))).unzip();
        let find = format!(
            "SELECT min(srid) FROM {table} WHERE srtext = $1 OR (auth_name = $2 AND auth_srid = $3)"
        );
        let found = connection.query_one(&find, &[&wkt, &authority, &code]).await;
        if let Some(srid) = found.map_err(database_error)?.get(0) {
            return Ok(srid);
        }
        let add = format!(
            "INSERT INTO {table} (srid, srtext, auth_name, auth_srid, proj4text) \
             SELECT greatest(max(srid) + 1, {FIRST_OWN_SRID}), $1, $2, $3, $4 FROM {table} RETURNING srid"
        );
        let added = connection.query_one(&add, &[&wkt, &authority, &code, &proj]).await;
        let added = added.map_err(|cause| {
            exec_datafusion_err!(
                "the CRS {crs} cannot be added to spatial_ref_sys: {}\n\
                 help: have the database's owner add it, or use ST_Transform",
                database_error(cause).message()
            )
        })?;
        Ok(added.get(0))
    }

    async fn has(&self, connection: &Connection, srid: i32) -> Result<bool> {
        let sql = format!("SELECT FROM {}.spatial_ref_sys WHERE srid = {srid}", self.schema);
        Ok(connection.query_typed_opt(&sql, &[]).await.map_err(database_error)?.is_some())
    }
}
