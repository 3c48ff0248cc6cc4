//! The geometry SQL type, and the one place where WKB columns enter and leave it.
//!
//! DataFusion drops field metadata in many constructs but never a data type, so the CRS is part of
//! the type: `Struct(wkb: BinaryView, crs: L)`. The label `L` holds no data. For a known CRS it is
//! a struct with one field, named for the CRS and edge kind. For an unknown CRS it is `Null`, which
//! DataFusion coerces to any type: that is how an unknown CRS takes on a known one in `CASE`,
//! `UNION`, `coalesce` and every other construct that unifies types.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, StructArray, new_null_array,
};
use datafusion::arrow::compute::{is_null, nullif};
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::{Result, internal_err, plan_err};

use crate::Crs;

const WKB_FIELD: &str = "wkb";
const LABEL_FIELD: &str = "crs";

/// What joins one vertex to the next.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Edges {
    /// A straight line in the CRS's coordinates: `GEOMETRY`.
    #[default]
    Planar,
    /// The shortest path on the globe: `GEOGRAPHY`.
    Spherical,
}

impl Edges {
    /// The edges that GeoParquet and GeoArrow call `name`. Every kind but planar follows the globe.
    pub fn named(name: Option<&str>) -> Self {
        if name.is_none_or(|name| name == "planar") { Self::Planar } else { Self::Spherical }
    }

    fn type_name(self) -> &'static str {
        match self {
            Self::Planar => "GEOMETRY",
            Self::Spherical => "GEOGRAPHY",
        }
    }
}

/// The type of a geometry column, shown to users as `GEOMETRY(EPSG:4326)`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct GeometryType {
    /// `None` where it is unknown.
    pub crs: Option<Crs>,
    /// The kind of edge.
    pub edges: Edges,
}

impl GeometryType {
    /// `GEOMETRY` in `crs`.
    pub fn planar(crs: Option<Crs>) -> Self {
        Self { crs, edges: Edges::Planar }
    }

    /// The geometry type that `data_type` stands for, if it is one.
    pub fn of(data_type: &DataType) -> Option<Self> {
        let DataType::Struct(fields) = data_type else { return None };
        let [wkb, label] = &fields[..] else { return None };
        if (wkb.name().as_str(), wkb.data_type(), label.name().as_str())
            != (WKB_FIELD, &DataType::BinaryView, LABEL_FIELD)
        {
            return None;
        }
        match label.data_type() {
            DataType::Null => Some(Self::default()),
            DataType::Struct(label) if label.len() == 1 => Self::from_label(label[0].name()),
            _ => None,
        }
    }

    /// The type that a label's name stands for.
    pub fn from_label(label: &str) -> Option<Self> {
        let (name, crs) = label.split_once(' ')?;
        let edges = [Edges::Planar, Edges::Spherical]
            .into_iter()
            .find(|edges| edges.type_name() == name)?;
        Some(Self { crs: (!crs.is_empty()).then(|| Crs::from_canonical(crs)), edges })
    }

    /// Its Arrow type.
    pub fn data_type(&self) -> DataType {
        DataType::Struct(self.fields())
    }

    fn fields(&self) -> Fields {
        let label = if self.is_unknown() {
            DataType::Null
        } else {
            let crs = self.crs.as_ref().map_or("", Crs::as_str);
            let name = format!("{} {crs}", self.edges.type_name());
            DataType::Struct(vec![Field::new(name, DataType::Null, true)].into())
        };
        vec![
            Field::new(WKB_FIELD, DataType::BinaryView, true),
            Field::new(LABEL_FIELD, label, true),
        ]
        .into()
    }

    fn is_unknown(&self) -> bool {
        *self == Self::default()
    }

    /// A column of this type over canonical WKB, without copying it.
    pub fn wrap(&self, wkb: BinaryViewArray) -> ArrayRef {
        let fields = self.fields();
        // All NULL, as a cast from the unknown CRS leaves it, so that equal geometries compare equal.
        let label = new_null_array(fields[1].data_type(), wkb.len());
        let nulls = wkb.nulls().cloned();
        Arc::new(StructArray::new(fields, vec![Arc::new(wkb), label], nulls))
    }

    /// The number by which PostGIS knows its CRS.
    pub fn srid(&self) -> Option<i32> {
        self.crs.as_ref()?.srid()
    }

    /// The type in which two operands meet. An unknown CRS takes on the other, and a geometry
    /// beside a geography is taken as one. Two different known CRSs are an error.
    pub fn unify(&self, other: &Self) -> Result<Self> {
        if let (Some(a), Some(b)) = (&self.crs, &other.crs)
            && a != b
        {
            return plan_err!("{}", self.mismatch(other));
        }
        let crs = self.crs.clone().or_else(|| other.crs.clone());
        Ok(Self { crs, edges: self.edges.max(other.edges) })
    }

    /// The message for a value of this type in a place that needs `other`.
    pub fn mismatch(&self, other: &Self) -> String {
        let help = match (&self.crs, &other.crs) {
            (Some(a), Some(b)) if a != b => {
                "convert one with ST_Transform, or relabel it with ST_SetSRID if its CRS is wrong"
            }
            _ if self.edges != other.edges => "cast one with ::geometry or ::geography",
            _ => "declare the column with its CRS, as in GEOMETRY(4326), or use ST_SetSRID",
        };
        format!("cannot mix {self} and {other}\nhelp: {help}")
    }
}

impl fmt::Display for GeometryType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.edges.type_name())?;
        self.crs.iter().try_for_each(|crs| write!(f, "({crs})"))
    }
}

/// The WKB of a geometry column, NULL wherever the geometry is.
pub fn unwrap_wkb(geometries: &dyn Array) -> Result<BinaryViewArray> {
    let child = geometries.as_struct_opt().and_then(|parent| parent.columns().first());
    let Some(wkb) = child.and_then(|child| child.as_binary_view_opt()) else {
        return internal_err!("expected geometry, found {}", geometries.data_type());
    };
    if geometries.null_count() == 0 || geometries.nulls() == wkb.nulls() {
        return Ok(wkb.clone());
    }
    Ok(nullif(wkb, &is_null(geometries)?)?.as_binary_view().clone())
}
