//! What the coordinates of a CRS mean.

use craton_gdal::SpatialRef;
use craton_geometry::geodesy::Ellipsoid;
use datafusion::common::{Result, plan_datafusion_err, plan_err};

use super::cache::Cache;
use super::projection::Projection;
use super::{Crs, proj};

/// The facts about a CRS that decide what can be done with its coordinates.
#[derive(Debug, Clone)]
pub struct CrsKind {
    /// Whether x and y are longitude and latitude in degrees.
    pub is_geographic: bool,
    /// Whether x, y and z are measured from the centre of the Earth.
    pub is_geocentric: bool,
    /// Whether it says what z means.
    pub has_height: bool,
    /// The longitude and latitude in degrees that it is a projection of.
    pub base: Option<Crs>,
    /// The metres in the unit of a projection.
    pub unit: f64,
    ellipsoid: Option<Ellipsoid>,
}

impl Crs {
    /// Whether x and y are longitude and latitude in degrees. A CRS that PROJ cannot read is not.
    ///
    /// It is also false where only GDAL could tell, and there is none. So if a result depends on the
    /// answer, and GDAL may not be loaded yet, use [`Self::try_is_geographic`].
    pub fn is_geographic(&self) -> bool {
        self.is_lon_lat() || self.kind().is_ok_and(|kind| kind.is_geographic)
    }

    /// As [`Self::is_geographic`], but it is an error to need GDAL and have none.
    pub fn try_is_geographic(&self) -> Result<bool> {
        if Projection::of(self).is_none() {
            proj::require(self)?;
        }
        Ok(self.is_geographic())
    }

    /// The ellipsoid of its datum.
    pub fn ellipsoid(&self) -> Result<Ellipsoid> {
        let ellipsoid = self.kind()?.ellipsoid;
        ellipsoid
            .ok_or_else(|| plan_datafusion_err!("{self} has no spheroid that can be measured on"))
    }

    /// Refuses a CRS that a geography cannot have.
    pub fn check_geography(&self) -> Result<()> {
        if self.is_lon_lat() || self.kind()?.is_geographic {
            Ok(())
        } else {
            plan_err!(
                "a geography is in degrees of longitude and latitude, and {self} is not\n\
                 help: use ST_Transform(geometry, 4326)::geography, or ::geometry before projecting"
            )
        }
    }

    /// What its coordinates mean. The commonest CRSs are answered without opening PROJ's database.
    pub fn kind(&self) -> Result<CrsKind> {
        static KNOWN: Cache<Crs, CrsKind> = Cache::new();
        match Projection::of(self) {
            Some(_) => Ok(CrsKind {
                is_geographic: self.is_lon_lat(),
                is_geocentric: false,
                has_height: false,
                base: Some(Self::lon_lat()),
                unit: 1.0,
                ellipsoid: Some(Ellipsoid::WGS84),
            }),
            None => KNOWN.get(self, || Ok(describe(&proj::open(self)?))),
        }
    }
}

fn describe(reference: &SpatialRef) -> CrsKind {
    let is_in_degrees = |reference: &SpatialRef| {
        reference.is_geographic() && (reference.angular_unit().to_degrees() - 1.0).abs() < 1e-9
    };
    let name = |base: SpatialRef| {
        proj::code_of(&base).or_else(|| Some(Crs::from_canonical(&base.to_wkt()?)))
    };

    CrsKind {
        is_geographic: is_in_degrees(reference),
        is_geocentric: reference.is_geocentric(),
        has_height: reference.axis_count() > 2,
        base: reference.geographic_base().filter(is_in_degrees).and_then(name),
        unit: reference.linear_unit(),
        ellipsoid: reference
            .semi_axes()
            .and_then(|[equatorial, polar]| Ellipsoid::new(equatorial, polar)),
    }
}
