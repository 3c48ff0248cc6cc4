//! Exact distances from indexed rows to the probes of one batch.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use craton_geometry::geodesy::Outline;
use craton_geometry::{Bounded, Indexes, Kind, Operand, Result, distance};

use crate::box_tree::Corners;
use crate::distance_index::DistanceIndex;
use crate::metric::NOWHERE;
use crate::probes::Probes;
use crate::row_indexes::{RowIndexes, SMALL_BYTES};

/// Measures pairs. It is fastest when those of one probe come together.
pub(crate) struct Ruler<'a> {
    index: &'a DistanceIndex,
    probes: &'a Probes,
    row_indexes: &'a mut RowIndexes,
    row_outlines: HashMap<u32, Outline<'a>>,
    /// The last probe that is no point, with what has been built for it in the plane or on the globe.
    shape: Option<(usize, Bounded<'a>, Option<Outline<'a>>)>,
    probe_indexes: Indexes,
    point_wkb: Vec<u8>,
    pub measured: usize,
}

impl<'a> Ruler<'a> {
    pub fn new(
        index: &'a DistanceIndex,
        probes: &'a Probes,
        row_indexes: &'a mut RowIndexes,
    ) -> Self {
        let (row_outlines, probe_indexes, point_wkb) = Default::default();
        Self {
            index,
            probes,
            row_indexes,
            row_outlines,
            shape: None,
            probe_indexes,
            point_wkb,
            measured: 0,
        }
    }

    /// The box of a probe, which is empty if it is NULL or empty, and whether it is a point.
    #[inline]
    pub fn corners(&mut self, probe: usize) -> Result<(Corners<3>, bool)> {
        if let Some(point) = self.probes.finite_point(probe) {
            return Ok((self.index.metric.corners_of_point(point)?, true));
        }
        let geometry = self.probes.get(probe, &mut self.point_wkb)?;
        Ok((
            geometry.map_or(Ok(NOWHERE), |geometry| {
                self.index.metric.corners(&Bounded::new(geometry))
            })?,
            false,
        ))
    }

    /// The distance between a row and a probe, or infinity if either is NULL or empty.
    pub fn measure(&mut self, row: u32, probe: usize) -> Result<f64> {
        self.measured += 1;
        let Some(indexed) = self.index.rows.get_if_present(row)? else { return Ok(f64::INFINITY) };
        let globe = self.index.metric.globe();
        let point = self.probes.finite_point(probe);
        if let (None, Some(point)) = (globe, point)
            && indexed.is_finite
            && indexed.geometry.bytes().len() <= SMALL_BYTES
        {
            return Ok(distance::squared_to_point(&indexed, point).sqrt());
        }
        if let (Probes::Wkb(wkb), None) = (self.probes, point)
            && self.shape.as_ref().is_none_or(|shape| shape.0 != probe)
            && arrow_array::Array::is_valid(wkb, probe)
        {
            let geometry = craton_geometry::Geometry::reopen(wkb.value(probe))?;
            self.shape = Some((
                probe,
                Bounded::new(geometry),
                globe.map(|_| Outline::new(geometry)).transpose()?,
            ));
            self.probe_indexes.clear();
        }
        let mut point_indexes = Indexes::default();
        let (bounded, outline, indexes) = match &self.shape {
            Some((shape, bounded, outline)) if *shape == probe => {
                (*bounded, outline.as_ref(), &mut self.probe_indexes)
            }
            _ => match self.probes.get(probe, &mut self.point_wkb)? {
                Some(point) => (Bounded::new(point), None, &mut point_indexes),
                None => return Ok(f64::INFINITY),
            },
        };
        let distance = match globe {
            None => self.row_indexes.with(
                row,
                indexed,
                &mut Operand { bounded, indexes },
                distance::between_operands,
            )?,
            Some(globe) if outline.is_none() && indexed.geometry.kind() == Kind::Point => {
                globe.distance_between(indexed.geometry, bounded.geometry)?
            }
            Some(globe) => {
                let own = match self.row_outlines.entry(row) {
                    Entry::Occupied(entry) => entry.into_mut(),
                    Entry::Vacant(entry) => entry.insert(Outline::new(indexed.geometry)?),
                };
                match outline {
                    Some(outline) => own.distance(outline, globe),
                    None => own.distance(&Outline::new(bounded.geometry)?, globe),
                }
            }
        };
        Ok(distance.unwrap_or(f64::INFINITY))
    }
}
