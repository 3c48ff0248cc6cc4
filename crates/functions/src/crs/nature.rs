//! What the coordinates of a CRS mean.

use datafusion::common::Result;

use super::memo::Memo;
use super::{Crs, proj};

/// The facts about a CRS that decide what can be done with its coordinates.
#[derive(Debug, Clone, Copy)]
pub(super) struct Nature {
    /// Whether x and y are longitude and latitude in degrees.
    pub is_geographic: bool,
    /// Whether x, y and z are measured from the centre of the Earth.
    pub is_geocentric: bool,
    /// Whether it says what z means.
    pub has_height: bool,
}

impl Crs {
    /// Whether x and y are longitude and latitude in degrees. A CRS that PROJ cannot read is not.
    pub fn is_geographic(&self) -> bool {
        self.nature().is_ok_and(|nature| nature.is_geographic)
    }

    /// The commonest two are answered without opening PROJ's database.
    pub(super) fn nature(&self) -> Result<Nature> {
        static KNOWN: Memo<Crs, Nature> = Memo::new();
        if self.is_lon_lat() || self.is_web_mercator() {
            let is_geographic = self.is_lon_lat();
            return Ok(Nature { is_geographic, is_geocentric: false, has_height: false });
        }
        KNOWN.get(self, || {
            proj::inspect(self, |reference| Nature {
                is_geographic: reference.is_geographic()
                    && (reference.angular_units().to_degrees() - 1.0).abs() < 1e-9,
                is_geocentric: reference.is_geocentric(),
                has_height: reference.axes_count() > 2,
            })
        })
    }
}
