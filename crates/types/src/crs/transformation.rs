//! Moving whole batches of coordinates from one CRS to another.

use std::sync::{Arc, Mutex};

use craton_gdal::CoordinateOperation;
use craton_geometry::wkb::read_plain_point;
use craton_geometry::{Dimensions, Geometry, GeometryError, Wkb, Xy, geodesy};
use datafusion::arrow::array::{Array, BinaryViewArray, BinaryViewBuilder};
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::error::DataFusionError;

use super::Crs;
use super::cache::{Cache, lock};
use super::proj;
use super::projection::Projection;
use crate::query_error;

/// A coordinate operation from one CRS to another. It is cheap to get again and to clone, and threads may share it.
///
/// M passes through. So does Z, unless both CRSs say what it means or one is geocentric.
#[derive(Clone)]
pub struct Transformation(Arc<TransformationState>);

struct TransformationState {
    from: Crs,
    to: Crs,
    is_from_degrees: bool,
    moves_z: bool,
    needs_z: bool,
    /// Its two ends, if the operation between them can be worked out without PROJ.
    direct: Option<(Projection, Projection)>,
    /// The operations that no thread is using. There are as many in all as have run at once.
    idle: Mutex<Vec<CoordinateOperation>>,
}

impl std::fmt::Debug for Transformation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} to {}", self.0.from, self.0.to)
    }
}

impl Transformation {
    /// The transformation from `from` to `to`. A CRS that PROJ does not know is an error.
    pub fn new(from: &Crs, to: &Crs) -> Result<Self> {
        static KNOWN: Cache<(Crs, Crs), Transformation> = Cache::new();
        KNOWN.get(&(from.clone(), to.clone()), || {
            let source = from.kind()?;
            let target = to.kind()?;
            let needs_z = source.is_geocentric || target.is_geocentric;
            let direct = Projection::of(from).zip(Projection::of(to));
            let needs_proj = from != to && direct.is_none();
            let idle = if needs_proj { vec![proj::operation(from, to)?] } else { Vec::new() };
            Ok(Self(Arc::new(TransformationState {
                from: from.clone(),
                to: to.clone(),
                is_from_degrees: source.is_geographic,
                moves_z: needs_z || (source.has_height && target.has_height),
                needs_z,
                direct,
                idle: Mutex::new(idle),
            })))
        })
    }

    /// The transformation from `from` to EPSG:4326, which costs nothing if it is that already.
    pub fn to_lon_lat(from: &Crs) -> Result<Self> {
        Self::new(from, &Crs::lon_lat())
    }

    /// The transformation between the two CRSs that [`geodesy::Projection::systems`] named.
    pub fn between([from, to]: [&str; 2]) -> Result<Self> {
        Self::new(&Crs::from_canonical(from), &Crs::from_canonical(to))
    }

    /// Whether it leaves every coordinate as it is.
    pub fn is_identity(&self) -> bool {
        self.0.from == self.0.to
    }

    /// Transforms points in place. One whose x and y are both NaN is empty, and stays so. Any other
    /// that cannot be transformed is an error that names it.
    pub fn points(&self, x: &mut [f64], y: &mut [f64]) -> Result<()> {
        if self.is_identity() {
            return Ok(());
        }
        let old_x = x.to_vec();
        let old_y = y.to_vec();
        self.apply(x, y, &mut [])?;
        for (index, old) in old_x.into_iter().zip(old_y).map(<[f64; 2]>::from).enumerate() {
            if old.iter().all(|ordinate| ordinate.is_nan()) {
                [x[index], y[index]] = old;
            } else {
                self.check(old, [x[index], y[index]])?;
            }
        }
        Ok(())
    }

    /// As [`Self::points`], in the form that a [`geodesy::EdgeModel`] takes.
    pub fn path(&self, path: &mut [Xy]) -> craton_geometry::Result<()> {
        let (mut x, mut y): (Vec<_>, Vec<_>) = path.iter().map(|&[x, y]| (x, y)).unzip();
        self.points(&mut x, &mut y).map_err(|cause| GeometryError::new(cause.message()))?;
        path.iter_mut().zip(x.into_iter().zip(y)).for_each(|(old, new)| *old = new.into());
        Ok(())
    }

    /// Transforms one geometry, as [`Self::geometries`] does.
    pub fn geometry(&self, geometry: Geometry<'_>) -> Result<Wkb> {
        let mut block = Vec::new();
        let mut ordinates = Ordinates::default();
        ordinates.gather(geometry.bytes(), &mut block, self.0.moves_z)?;
        self.rewrite(&mut block, &mut ordinates)?;
        Ok(Wkb(block))
    }

    /// Transforms a column of canonical WKB. A point that cannot be is an error that names it.
    pub fn geometries(&self, wkb: &BinaryViewArray) -> Result<BinaryViewArray> {
        // Small enough for a block and its ordinates to stay in the processor's cache.
        const BLOCK_BYTES: usize = 1 << 16;
        if self.is_identity() {
            return Ok(wkb.clone());
        }
        let mut column = BinaryViewBuilder::with_capacity(wkb.len());
        let mut ordinates = Ordinates::default();
        let mut first = 0;
        while first < wkb.len() {
            let mut rows = first..first;
            let mut length = 0;
            while rows.end < wkb.len() && length < BLOCK_BYTES {
                length += if wkb.is_valid(rows.end) { wkb.value(rows.end).len() } else { 0 };
                rows.end += 1;
            }
            let mut block = Vec::with_capacity(length);
            for row in rows.clone().filter(|row| wkb.is_valid(*row)) {
                ordinates.gather(wkb.value(row), &mut block, self.0.moves_z)?;
            }
            self.rewrite(&mut block, &mut ordinates)?;
            let block = column.append_block(block.into());
            let mut offset = 0;
            first = rows.end;
            for row in rows {
                if wkb.is_null(row) {
                    column.append_null();
                    continue;
                }
                let length = wkb.views()[row] as u32;
                column.try_append_view(block, offset, length)?;
                offset += length;
            }
        }
        Ok(column.finish())
    }

    /// Transforms the gathered ordinates, writes them over those in `block`, and clears them.
    fn rewrite(&self, block: &mut [u8], ordinates: &mut Ordinates) -> Result<()> {
        let Ordinates { offsets, x, y, z } = ordinates;
        self.apply(x, y, z)?;
        for (index, ((offset, dimensions), new)) in
            offsets.drain(..).zip(x.drain(..).zip(y.drain(..))).enumerate()
        {
            let stored = block[offset..].as_chunks_mut::<8>().0;
            self.check([stored[0], stored[1]].map(f64::from_le_bytes), new.into())?;
            [stored[0], stored[1]] = [new.0, new.1].map(f64::to_le_bytes);
            match dimensions.has_z() {
                true if self.0.moves_z => stored[2] = z[index].to_le_bytes(),
                false if self.0.needs_z => {
                    return exec_err!(
                        "a geocentric CRS needs a Z\nhelp: to give each point a height of 0, use ST_Force3D"
                    );
                }
                _ => {}
            }
        }
        z.clear();
        Ok(())
    }

    fn apply(&self, x: &mut [f64], y: &mut [f64], z: &mut [f64]) -> Result<()> {
        let Some((from, to)) = self.0.direct else { return self.apply_in_proj(x, y, z) };
        let mut indices = Vec::new();
        let mut rest_x = Vec::new();
        let mut rest_y = Vec::new();
        for (index, (x, y)) in x.iter_mut().zip(y.iter_mut()).enumerate() {
            match from.unproject([*x, *y]).and_then(|position| to.project(position)) {
                Some(new) => [*x, *y] = new,
                None if x.is_nan() => {}
                None => {
                    indices.push(index);
                    rest_x.push(*x);
                    rest_y.push(*y);
                }
            }
        }
        self.apply_in_proj(&mut rest_x, &mut rest_y, &mut [])?;
        for (index, new) in indices.into_iter().zip(rest_x.into_iter().zip(rest_y)) {
            (x[index], y[index]) = new;
        }
        Ok(())
    }

    fn apply_in_proj(&self, x: &mut [f64], y: &mut [f64], z: &mut [f64]) -> Result<()> {
        if x.is_empty() {
            return Ok(());
        }
        // No map is this wide in any unit, and PROJ may never return from a position far beyond it.
        const FAR: f64 = 1e12;
        for (x, y) in x.iter_mut().zip(y.iter_mut()) {
            if x.abs() > FAR || y.abs() > FAR {
                (*x, *y) = (f64::NAN, f64::NAN);
            }
        }
        let idle = lock(&self.0.idle).pop();
        let mut operation = idle.map_or_else(|| proj::operation(&self.0.from, &self.0.to), Ok)?;
        operation.apply(x, y, z);
        lock(&self.0.idle).push(operation);
        Ok(())
    }

    #[inline]
    fn check(&self, old: [f64; 2], new: [f64; 2]) -> Result<()> {
        let is_on_globe = !self.0.is_from_degrees || old[1].abs() <= 90.0;
        if is_on_globe && new[0].is_finite() && new[1].is_finite() {
            Ok(())
        } else {
            Err(self.failure(old))
        }
    }

    #[cold]
    fn failure(&self, [x, y]: [f64; 2]) -> DataFusionError {
        let TransformationState { from, to, is_from_degrees, .. } = &*self.0;
        let lead = format!("cannot transform POINT({x} {y}) from {from} to {to}");
        match geodesy::check_position([x, y]) {
            _ if !(x.is_finite() && y.is_finite()) => exec_datafusion_err!("{lead}"),
            Err(cause) if *is_from_degrees => {
                exec_datafusion_err!("cannot transform from {from} to {to}: {cause}")
            }
            _ => exec_datafusion_err!(
                "{lead}\nhelp: leave out what lies beyond the area that the two cover, or \
                 relabel it with ST_SetSRID if its CRS is wrong"
            ),
        }
    }
}

/// For a transformation that leads to longitude and latitude.
impl geodesy::Projection for Transformation {
    fn systems(&self) -> [&str; 2] {
        [self.0.from.as_str(), self.0.to.as_str()]
    }

    fn unproject(&self, path: &mut [Xy]) -> craton_geometry::Result<()> {
        self.path(path)
    }

    fn project(&self, lon_lat: Xy) -> Option<Xy> {
        let mut path = [lon_lat];
        Self::new(&self.0.to, &self.0.from).ok()?.path(&mut path).ok()?;
        Some(path[0])
    }
}

/// The coordinates of a block of WKB, in the arrays that PROJ takes.
#[derive(Default)]
struct Ordinates {
    /// Where in the block each is stored.
    offsets: Vec<(usize, Dimensions)>,
    x: Vec<f64>,
    y: Vec<f64>,
    z: Vec<f64>,
}

impl Ordinates {
    #[inline(always)]
    fn push(&mut self, offset: usize, dimensions: Dimensions, [x, y]: Xy) {
        self.offsets.push((offset, dimensions));
        self.x.push(x);
        self.y.push(y);
    }

    /// Appends `wkb` to `block`, and its coordinates to these.
    #[inline(always)]
    fn gather(&mut self, wkb: &[u8], block: &mut Vec<u8>, with_z: bool) -> Result<()> {
        const POINT_HEADER: usize = 5;
        let start = block.len();
        if let (Some([x, y]), false) = (read_plain_point(wkb), with_z)
            && !x.is_nan()
        {
            self.push(start + POINT_HEADER, Dimensions::Xy, [x, y]);
            block.extend_from_slice(wkb);
            return Ok(());
        }
        Geometry::reopen(wkb).map_err(query_error)?.for_each_sequence(|coords| {
            let dimensions = coords.dimensions();
            for (index, position) in coords.positions().enumerate() {
                let offset = coords.bytes().as_ptr().addr() - wkb.as_ptr().addr();
                self.push(start + offset + index * dimensions.stride(), dimensions, position);
            }
            if with_z {
                self.z.extend(coords.iter().map(|coord| coord.z));
            }
        });
        block.extend_from_slice(wkb);
        Ok(())
    }
}
