//! What `#[sql_function]` records about a function, and the adapter that runs it on a batch.

mod argument;
mod call;
mod columns;
mod list;
mod output;
mod prepared;
mod record;

use craton_geometry::Predicate;
use datafusion::arrow::array::ArrayRef;
use datafusion::common::Result;

pub(crate) use argument::{
    Argument, CrsArgument, Defaulted, Encoded, Fit, GeoJson, Geometries, Gml, Header, MaybeEncoded,
    Nullable, ParameterType, Reader,
};
pub(crate) use call::{Call, Operand, read_crs};
pub(crate) use columns::{Doubles, Flag, Integers, Texts};
pub(crate) use craton_types::gather::{Block, Expected, Gather, Views};
pub(crate) use list::{GeometryList, Item, List, finish_nested};
pub(crate) use output::{Appended, ColumnOutput, Edited, OutBuffer, Output, Point, ResultType};
pub(crate) use prepared::{Angle, Checked, Degrees, Parsed, Srid};
pub(crate) use record::record;

/// One form of a SQL function.
#[derive(Debug)]
pub struct Function {
    /// Its name, then its aliases.
    pub names: &'static [&'static str],
    /// The Rust module that declares it, which is its section in the reference.
    pub module: &'static str,
    /// What it does.
    pub documentation: &'static str,
    /// SQL expressions that use it, each with its result as text.
    pub examples: &'static [(&'static str, &'static str)],
    pub(crate) edges: AcceptedEdges,
    pub(crate) crs: ResultCrs,
    pub(crate) role: Role,
    pub(crate) body: Body,
}

inventory::collect!(Function);

impl Function {
    /// Every declared function, in no particular order.
    pub fn all() -> impl Iterator<Item = &'static Function> {
        inventory::iter::<Function>.into_iter()
    }

    /// The parameters that a SQL call supplies.
    pub(crate) fn parameters(&self) -> impl Iterator<Item = &'static Parameter> + Clone {
        self.body.parameters.iter().filter(|parameter| parameter.of_type != ParameterType::Context)
    }

    /// The call with its parameters and result, such as `ST_X(point geometry) → double`.
    pub fn syntax(&self, name: &str) -> String {
        let kind = if self.edges == AcceptedEdges::Spherical { "geography" } else { "geometry" };
        let shown = |name| if name == "geometry" { kind } else { name };
        let mut list = String::new();
        for parameter in self.parameters() {
            let separator = if list.is_empty() { "" } else { ", " };
            let mut type_name = shown(parameter.of_type.name());
            if matches!(self.role, Role::Aggregate(_)) {
                // The list is of the group's values, and SQL supplies them one by one.
                type_name = type_name.trim_end_matches("[]");
            }
            let text = format!("{separator}{} {type_name}", parameter.name);
            list += &if parameter.is_optional { format!(" [{text}]") } else { text };
        }
        let over = if self.role == Role::Window { " OVER (...)" } else { "" };
        format!("{name}({list}){over} → {}", shown(self.body.returns.name))
    }
}

/// How SQL calls a function.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Scalar,
    /// Its first parameter is the list of a group's values, and the others are constants.
    Aggregate(Gathering),
    /// Its first parameter is a partition's whole column, and the others are constants.
    Window,
}

/// What an aggregate keeps of each group until the end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Gathering {
    /// Every value, sorted by any `ORDER BY`.
    InOrder,
    /// Every value, until all the groups hold this much. Each group's result then takes the place of
    /// its values, so the function must not mind that, nor their order.
    Folded { megabytes: usize },
    /// Only the box round them, whose envelope is the result.
    Bounds,
}

/// The kinds of edge that a function is right for. It refuses the others.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum AcceptedEdges {
    Planar,
    Spherical,
    Any,
}

/// Where a geometry result gets its type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ResultCrs {
    /// From the last CRS argument, or else from the geometry arguments.
    FromArguments,
    /// The same, but longitude and latitude where that leaves it unknown.
    LonLat,
    /// As `FromArguments`, with planar edges.
    Geometry,
    /// As `LonLat`, with spherical edges.
    Geography,
}

#[derive(Debug)]
pub(crate) struct Body {
    pub parameters: &'static [Parameter],
    pub returns: ResultType,
    pub kernel: Kernel,
}

impl Body {
    pub const fn predicate(predicate: Predicate) -> Self {
        const OPERANDS: &[Parameter] =
            &[Parameter::of::<Geometries>("a"), Parameter::of::<Geometries>("b")];
        Self {
            parameters: OPERANDS,
            returns: ResultType::BOOLEAN,
            kernel: Kernel::Predicate(predicate),
        }
    }
}

#[derive(Debug)]
pub(crate) enum Kernel {
    Batch(fn(&Call) -> Result<ArrayRef>),
    /// Run by [`crate::PredicateUdf`], and known to the planner.
    Predicate(Predicate),
}

#[derive(Debug)]
pub(crate) struct Parameter {
    pub name: &'static str,
    pub of_type: ParameterType,
    pub is_optional: bool,
}

impl Parameter {
    pub const fn of<'a, T: Argument<'a>>(name: &'static str) -> Self {
        Self { name, of_type: T::TYPE, is_optional: T::IS_OPTIONAL }
    }
}
