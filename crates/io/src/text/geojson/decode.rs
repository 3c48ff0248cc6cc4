//! Parsing features into a batch.

use craton_geometry::geojson::{Json, read_next};

use super::crs::CrsMembers;
use super::feature::{FeatureVisitor, Property};
use crate::text::batch::{Batch, Builder, Projection, Target, late_value};
use crate::text::columns::Origin;
use crate::text::fault::Fault;

/// Appends features to a batch. A column gets the NULLs of the features that lack its key only when
/// its next value comes, so a feature costs nothing for the keys that it does not have.
pub struct Decoder<'a> {
    projection: &'a Projection,
    batch: &'a mut Batch,
    id: Target,
    geometry: Option<usize>,
    next_key: usize,
    crs: CrsMembers,
    scratch: String,
    wkb: Vec<u8>,
    /// Whether `5.0` fits a column of integers. Some services write every number as a double.
    pub takes_whole_doubles: bool,
}

impl<'a> Decoder<'a> {
    pub fn new(projection: &'a Projection, batch: &'a mut Batch) -> Self {
        let columns = &projection.columns;
        let has_ids = columns.list.iter().any(|column| column.origin == Origin::FeatureId);
        let unread_id = if has_ids { Target::Skip } else { projection.unknown };
        Self {
            projection,
            batch,
            id: projection.slot(Origin::FeatureId).map_or(unread_id, Target::Slot),
            geometry: projection.slot(Origin::Geometry),
            next_key: 0,
            crs: CrsMembers::new(columns.crs_is_given),
            scratch: String::new(),
            wkb: Vec::new(),
            takes_whole_doubles: false,
        }
    }

    /// Consumes a geometry, whose WKB `read` writes only if the column is wanted.
    pub fn geometry_by<'j, T: Default>(
        &mut self,
        json: &mut Json<'j>,
        read: impl FnOnce(&mut Json<'j>, &mut Vec<u8>) -> craton_geometry::Result<T>,
    ) -> Result<T, Fault> {
        let Some(slot) = self.geometry else { return Ok(json.value().map(|_| T::default())?) };
        self.wkb.clear();
        let found = read(json, &mut self.wkb)?;
        builder(self.batch, slot)?.append_wkb(&self.wkb);
        Ok(found)
    }

    #[inline]
    fn value(&mut self, key: &str, target: Target, json: &mut Json<'_>) -> Result<(), Fault> {
        match target {
            Target::Skip => _ = json.value()?,
            // A null object has no column of its own once its members have theirs.
            Target::Late
                if self.projection.columns.names.find(key, 0).is_some() && json.take_null() => {}
            Target::Late => {
                return Err(late_value(key, Property::read(json, &mut self.scratch)?.text));
            }
            Target::Slot(slot) => {
                let property = Property::read(json, &mut self.scratch)?;
                if !property.is_null() {
                    let reading = || match property.value() {
                        value if self.takes_whole_doubles => value.narrowed(),
                        value => value,
                    };
                    builder(self.batch, slot)?.append(property.text, reading)?;
                }
            }
        }
        Ok(())
    }
}

/// The slot's builder, ready for the current feature's value.
#[inline]
fn builder(batch: &mut Batch, slot: usize) -> Result<&mut Builder, Fault> {
    let builder = &mut batch.builders[slot];
    if !builder.pad_to(batch.rows) {
        return Err(Fault::new("the feature has this key twice"));
    }
    Ok(builder)
}

impl FeatureVisitor for Decoder<'_> {
    fn id(&mut self, json: &mut Json<'_>) -> Result<(), Fault> {
        if json.take_null() { Ok(()) } else { self.value("id", self.id, json) }
    }

    #[inline]
    fn property(&mut self, key: &str, json: &mut Json<'_>) -> Result<(), Fault> {
        let Some(index) = self.projection.columns.names.find(key, self.next_key) else {
            return self.value(key, self.projection.unknown, json);
        };
        self.next_key = index + 1;
        self.value(key, self.projection.by_name[index], json)
    }

    fn geometry(&mut self, json: &mut Json<'_>) -> Result<(), Fault> {
        self.geometry_by(json, read_next)?.map_or(Ok(()), |member| self.crs(member))
    }

    fn crs(&mut self, member: &str) -> Result<(), Fault> {
        match (self.crs.read_if_new(member)?, &self.projection.columns.crs) {
            (Some(found), Some(sampled)) if found != *sampled => Err(Fault::misfit(format!(
                "found the CRS {found} where the sampled features have {sampled}"
            ))),
            _ => Ok(()),
        }
    }

    fn end_feature(&mut self) {
        self.batch.rows += 1;
        self.next_key = 0;
    }

    fn is_full(&self) -> bool {
        self.batch.rows == self.batch.capacity
    }
}
