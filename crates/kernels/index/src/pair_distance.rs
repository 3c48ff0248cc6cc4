//! Exact distances from indexed rows to the probes of one batch.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use craton_geometry::geodesy::{self, Surface, SurfaceOperand};
use craton_geometry::{Bounded, Geometry, Indexes, Kind, Operand, Result, distance};

use crate::distance_index::DistanceIndex;
use crate::metric::EMPTY_ENVELOPE;
use crate::probes::{DistanceProbes, Probes};
use crate::row_indexes::{RowIndexes, SMALL_BYTES};
use crate::rtree::Envelope;

/// Measures pairs. It is fastest when those of one probe come together.
pub(crate) struct PairDistance<'a> {
    index: &'a DistanceIndex,
    probes: &'a DistanceProbes,
    row_indexes: &'a mut RowIndexes,
    /// In the plane, the last probe that is no point, for which `probe_indexes` have been built.
    shape: Option<(usize, Bounded<'a>)>,
    probe_indexes: Indexes,
    /// For geodetic distances, the rows that have been prepared so far, and the last probe.
    surface_rows: HashMap<u32, SurfaceOperand<'a>>,
    surface_probe: Option<(usize, SurfaceOperand<'a>)>,
    point_wkb: [Vec<u8>; 2],
    pub measured: usize,
}

impl<'a> PairDistance<'a> {
    pub fn new(
        index: &'a DistanceIndex,
        probes: &'a DistanceProbes,
        row_indexes: &'a mut RowIndexes,
    ) -> Self {
        Self {
            index,
            probes,
            row_indexes,
            shape: None,
            probe_indexes: Indexes::default(),
            surface_rows: HashMap::new(),
            surface_probe: None,
            point_wkb: Default::default(),
            measured: 0,
        }
    }

    /// The box of a probe, which is empty if it is NULL or empty, and whether it is a point.
    #[inline]
    pub fn envelope(&mut self, probe: usize) -> Result<(Envelope<3>, bool)> {
        if let Some(point) = self.probes.lon_lat.finite_point(probe) {
            return Ok((self.index.metric.envelope_of_point(point)?, true));
        }
        let Some((own, lon_lat)) = self.probes.get(probe, &mut self.point_wkb)? else {
            return Ok((EMPTY_ENVELOPE, false));
        };
        Ok((self.index.metric.envelope(&own, lon_lat)?, false))
    }

    /// The distance between a row and a probe, or infinity if either is NULL or empty.
    #[inline]
    pub fn measure(&mut self, row: u32, probe: usize) -> Result<f64> {
        self.measure_against(row, probe, f64::INFINITY)
    }

    /// As [`Self::measure`], but if `radius` is finite, the result is only sure to be on the right
    /// side of it.
    pub fn measure_against(&mut self, row: u32, probe: usize, radius: f64) -> Result<f64> {
        self.measured += 1;
        let index = self.index;
        let Some(indexed) = index.rows.get_if_present(row)? else { return Ok(f64::INFINITY) };
        let distance = match index.metric.surface() {
            None => self.in_plane((row, indexed), probe)?,
            Some(surface) => self.on_ground(surface, (row, indexed), probe, radius)?,
        };
        Ok(distance.unwrap_or(f64::INFINITY))
    }

    #[inline]
    fn in_plane(
        &mut self,
        (row, indexed): (u32, Bounded<'a>),
        probe: usize,
    ) -> Result<Option<f64>> {
        let probes = &self.probes.own;
        let point = probes.finite_point(probe);
        if let Some(point) = point
            && indexed.is_finite
            && indexed.geometry.bytes().len() <= SMALL_BYTES
        {
            return Ok(Some(distance::squared_to_point(&indexed, point).sqrt()));
        }
        if let (Probes::Wkb(wkb), None) = (probes, point)
            && self.shape.is_none_or(|shape| shape.0 != probe)
            && arrow_array::Array::is_valid(wkb, probe)
        {
            self.shape = Some((probe, Bounded::new(Geometry::reopen(wkb.value(probe))?)));
            self.probe_indexes.clear();
        }
        let mut point_indexes = Indexes::default();
        let (bounded, indexes) = match self.shape {
            Some((shape, bounded)) if shape == probe => (bounded, &mut self.probe_indexes),
            _ => match probes.get(probe, &mut self.point_wkb[0])? {
                Some(point) => (Bounded::new(point), &mut point_indexes),
                None => return Ok(None),
            },
        };
        let probe = &mut Operand { bounded, indexes };
        self.row_indexes.with(row, indexed, probe, distance::between_operands)
    }

    fn on_ground(
        &mut self,
        surface: &Surface,
        (row, indexed): (u32, Bounded<'a>),
        probe: usize,
        radius: f64,
    ) -> Result<Option<f64>> {
        let index = self.index;
        let probes = self.probes;
        let lon_lat = index.lon_lat_of(row)?;
        if let Some((from, to)) = lon_lat.as_point().zip(probes.lon_lat.finite_point(probe)) {
            geodesy::check_position(from.position()).and(geodesy::check_position(to))?;
            return Ok(Some(surface.ellipsoid.distance(from.position(), to)));
        }
        let mut point;
        let indexed = match self.surface_rows.entry(row) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(_) if lon_lat.kind() == Kind::Point => {
                point = SurfaceOperand::new(indexed, lon_lat);
                &mut point
            }
            Entry::Vacant(entry) => entry.insert(SurfaceOperand::new(indexed, lon_lat)),
        };
        if let (Probes::Wkb(own), Probes::Wkb(lon_lat)) = (&probes.own, &probes.lon_lat)
            && self.surface_probe.as_ref().is_none_or(|operand| operand.0 != probe)
            && arrow_array::Array::is_valid(own, probe)
        {
            let own = Bounded::new(Geometry::reopen(own.value(probe))?);
            let operand = SurfaceOperand::new(own, Geometry::reopen(lon_lat.value(probe))?);
            self.surface_probe = Some((probe, operand));
        }
        match &mut self.surface_probe {
            Some((last, operand)) if *last == probe => surface.distance(indexed, operand, radius),
            _ => probes.get(probe, &mut self.point_wkb)?.map_or(Ok(None), |(own, lon_lat)| {
                surface.distance(indexed, &mut SurfaceOperand::new(own, lon_lat), radius)
            }),
        }
    }
}
