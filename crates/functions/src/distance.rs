//! An argument that is a distance: a bare number in the CRS's unit, or text with a unit of its own.

use craton_geometry::{Bounded, Bounds, Geometry, Result, Wkb, Xy, limit, measure};
use craton_types::{GeometryType, parse_length};
use datafusion::arrow::array::{AsArray, StringViewArray};

use crate::declare::{Argument, Call, ParameterType};
use crate::geodetic::{GeodeticContext, Scale};

/// A distance, and what is needed to use it beside the call's geometry.
#[derive(Debug, Clone)]
pub(crate) enum Distance<'a> {
    /// In the unit of the CRS, or in metres beside a geography.
    Bare(f64),
    /// In metres on the ground.
    OnGround(f64, GeodeticContext<'a>),
}

impl Distance<'_> {
    /// The number alone, for callers to whom a bare number is in metres too.
    pub fn metres(&self) -> f64 {
        let (Self::Bare(metres) | Self::OnGround(metres, _)) = self;
        *metres
    }

    /// The result of planar `work` that takes this as a tolerance. On the ground the tolerance is never
    /// exceeded: where the scale varies across the first shape, parts of it get a smaller one.
    #[inline]
    pub fn as_tolerance<const N: usize>(
        &self,
        shapes: [Geometry<'_>; N],
        work: impl FnOnce([Geometry<'_>; N], f64) -> Result<Wkb>,
    ) -> Result<Wkb> {
        match self.greatest_scale(shapes[0])? {
            Some(scale) => scale.apply(shapes, self.metres(), work),
            None => work(shapes, self.metres()),
        }
    }

    /// The greatest scale over a geometry. A bare number and an empty geometry need none.
    #[inline]
    pub fn greatest_scale(&self, geometry: Geometry<'_>) -> Result<Option<Scale>> {
        match self {
            Self::OnGround(_, geodetic) if !geometry.is_empty() => {
                Scale::greatest_over(limit::coordinates(geometry)?.bounds, geodetic).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// The result of planar `work` that moves a geometry by just this much.
    pub fn as_offset(
        &self,
        geometry: Geometry<'_>,
        work: impl FnOnce([Geometry<'_>; 1], f64) -> Result<Wkb>,
    ) -> Result<Wkb> {
        match self {
            Self::OnGround(metres, geodetic) if !geometry.is_empty() => {
                let scale =
                    Scale::over(limit::coordinates(geometry)?.bounds, metres.abs(), geodetic)?;
                scale.if_even(geodetic)?.apply([geometry], *metres, work)
            }
            _ => work([geometry], self.metres()),
        }
    }

    /// The distance in the CRS's unit, going on from `to` on the heading from `from`.
    pub fn beyond(&self, [from, to]: [Xy; 2]) -> Result<f64> {
        let Self::OnGround(metres, geodetic) = self else { return Ok(self.metres()) };
        let scale = Scale::over(Bounds::of_point(to), metres.abs(), geodetic)?.if_even(geodetic)?;
        Ok(metres * measure::distance(from, to) / scale.metres(from, to))
    }

    /// The distance in the CRS's unit, for work that needs one number for every row, as a grid does.
    /// A unit is refused unless the CRS's own is true to the ground round `geometry`.
    #[inline]
    pub fn in_units(&self, geometry: Geometry<'_>) -> Result<f64> {
        match self {
            Self::Bare(units) => Ok(*units),
            Self::OnGround(metres, geodetic) => {
                geodetic.in_units(*metres, Bounded::new(geometry).bounds)
            }
        }
    }
}

/// The column that a [`Distance`] is read from.
pub(crate) enum Distances<'a> {
    Numbers(&'a [f64]),
    Texts(&'a StringViewArray, &'a GeometryType),
}

impl<'a> Argument<'a> for Distance<'a> {
    const TYPE: ParameterType = ParameterType::Distance;
    type Column = Distances<'a>;

    fn column(call: &'a Call, position: usize) -> Self::Column {
        match call.array(position).as_string_view_opt() {
            Some(texts) => Distances::Texts(texts, call.input_type()),
            None => Distances::Numbers(f64::column(call, position)),
        }
    }

    #[inline(always)]
    fn value(column: &Self::Column, row: usize) -> datafusion::common::Result<Self> {
        match *column {
            Distances::Numbers(numbers) => Ok(Self::Bare(numbers[row])),
            Distances::Texts(texts, input) => from_text(texts.value(row), input),
        }
    }
}

fn from_text<'a>(text: &str, input: &'a GeometryType) -> datafusion::common::Result<Distance<'a>> {
    match text.trim().parse() {
        Ok(number) => Ok(Distance::Bare(number)),
        Err(_) => Ok(Distance::OnGround(parse_length(text)?, GeodeticContext::for_unit(input)?)),
    }
}
