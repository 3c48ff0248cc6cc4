//! Declaring SQL functions: the attribute [`sql_function`], the Rust types that a declared function
//! may take ([`Argument`]) and return ([`Output`], [`ColumnOutput`]), and what is recorded about it.
//!
//! A function is registered in every session of a program that links the crate which declares it. A
//! crate other than this one also submits a [`Section`] for the module, which heads it in the reference.

mod argument;
mod call;
mod columns;
mod list;
mod output;
mod prepared;
mod record;

use craton_geometry::Predicate;
use craton_types::GeometryType;
use datafusion::arrow::array::ArrayRef;
use datafusion::common::Result;
use datafusion::logical_expr::Expr;

pub use argument::{
    Argument, CrsArgument, Defaulted, Encoded, GeoJson, Geometries, Gml, Header, MaybeEncoded,
    Nullable, ParameterType, Reader,
};
pub(crate) use argument::{Fit, is_text};
pub use call::{Call, CallState};
pub(crate) use call::{Operand, read_crs};
pub use columns::{Doubles, Flag, Integers, Texts};
pub use craton_macros::sql_function;
pub(crate) use craton_types::builders::{BatchHint, Block, ColumnBuilder, ViewBuilder};
pub use inventory;
pub(crate) use list::finish_nested;
pub use list::{GeometryList, Item, List};
pub use output::{Appended, ColumnOutput, Edited, OutBuffer, Output, Point, ResultType};
pub use prepared::{Angle, Checked, CheckedGeography, Degrees, Parsed, Srid};
pub(crate) use record::record;

/// The heading under which the reference lists the functions of a module in another crate.
#[derive(Debug)]
pub struct Section {
    /// The module's `module_path!()`.
    pub module: &'static str,
    /// The heading.
    pub title: &'static str,
}

inventory::collect!(Section);

/// Gives a cheaper expression with the same result as a call, if there is one. It takes the call's
/// arguments and the type of its geometry.
pub type Simplify = fn(&[Expr], &GeometryType) -> Option<Expr>;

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
    /// The kinds of edge that it accepts.
    pub edges: AcceptedEdges,
    /// Where a geometry result gets its type.
    pub crs: ResultCrs,
    /// Whether it is a scalar, an aggregate or a window function.
    pub role: Role,
    /// How the planner may rewrite a call.
    pub simplify: Option<Simplify>,
    /// Whether it opens files, so that its result may differ from one query to the next.
    pub reads_files: bool,
    /// Its signature and code.
    pub body: Body,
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

    /// How many leading arguments of an aggregate or a window function vary from row to row. The
    /// others must be constants.
    pub(crate) fn column_count(&self) -> usize {
        let varies = |parameter: &&Parameter| match self.role {
            Role::Aggregate(_) => parameter.of_type.is_list(),
            Role::Window | Role::Scalar => parameter.is_column,
        };
        self.parameters().take_while(varies).count()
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
pub enum Role {
    /// It gives a value for each row.
    Scalar,
    /// Its leading parameters are lists, which hold a group's values of its leading arguments. The
    /// other arguments are constants. A row is skipped if its first argument is NULL.
    Aggregate(Gathering),
    /// Its leading parameters are a partition's whole columns, and the others are constants.
    Window,
}

/// What an aggregate keeps of each group until the end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gathering {
    /// Every value, sorted by any `ORDER BY`.
    InOrder,
    /// Every value, until all the groups hold too much. Each group's values are then replaced by
    /// their result, so the function must be associative and commutative, and take one list.
    Folded {
        /// How much all the groups may hold before they are folded.
        megabytes: usize,
    },
    /// Only the bounding box of the values, whose envelope is the result.
    Bounds,
}

/// The kinds of edge that a function is right for. It refuses the others.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AcceptedEdges {
    /// Only `GEOMETRY`.
    Planar,
    /// Only `GEOGRAPHY`.
    Spherical,
    /// Both.
    Any,
}

/// Where a geometry result gets its type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ResultCrs {
    /// From the last CRS argument, or else from the geometry arguments.
    FromArguments,
    /// The same, but longitude and latitude where that leaves it unknown.
    LonLat,
    /// As `FromArguments`, with planar edges.
    Geometry,
    /// As `LonLat`, with spherical edges.
    Geography,
}

/// A function's signature, and the code that applies it to a batch.
#[derive(Debug)]
pub struct Body {
    /// Its parameters, including those that no SQL argument supplies.
    pub parameters: &'static [Parameter],
    /// The type of its result.
    pub returns: ResultType,
    /// Its code.
    pub kernel: Kernel,
}

impl Body {
    /// The body of a topological predicate of two geometries.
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

/// How a function is applied to a batch.
#[derive(Debug)]
pub enum Kernel {
    /// By the adapter that the attribute generates.
    Batch(fn(&Call) -> Result<ArrayRef>),
    /// By [`crate::PredicateUdf`], which the planner recognizes.
    Predicate(Predicate),
}

/// One parameter of a function.
#[derive(Debug)]
pub struct Parameter {
    /// The name by which SQL can pass it.
    pub name: &'static str,
    /// Its SQL type.
    pub of_type: ParameterType,
    /// Whether a call may leave it out.
    pub is_optional: bool,
    /// Whether the function is given the whole column at once.
    pub is_column: bool,
}

impl Parameter {
    /// A parameter that is read as a `T`.
    pub const fn of<'a, T: Argument<'a>>(name: &'static str) -> Self {
        Self { name, of_type: T::TYPE, is_optional: T::IS_OPTIONAL, is_column: T::IS_COLUMN }
    }
}
