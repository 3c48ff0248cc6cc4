//! The operator behind the table functions that analyse whole tables, such as `overlay` and `getis_ord`.
//!
//! Each input starts with its *operands*: a geometry, and then any values as doubles. Its other columns
//! are *attributes*. The output has the attributes of each input in turn, and then the computed columns.
//!
//! The kernels are in `craton_analysis`. They run on threads of their own and not in partitions, because
//! a table of a few thousand polygons is one batch, and yet is seconds of work.

mod exec;
mod job;
mod node;
mod overlay;
mod statistics;
mod table;

pub use craton_analysis::overlay::AreaDenominator;
pub use craton_analysis::statistics::Neighbourhood;
use craton_index::Metric;
use craton_types::GeometryType;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
pub(crate) use exec::AnalysisPlanner;

/// Which pieces an overlay of two tables keeps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Overlay {
    /// What each pair of geometries shares.
    Intersection,
    /// That, and what is left of each table's geometries outside the other's.
    Union,
    /// What each pair shares, and what is left of the first table's geometries.
    Identity,
    /// What is left of the first table's geometries.
    Difference,
    /// What is left of both tables' geometries.
    SymmetricDifference,
}

impl Overlay {
    /// Each kind, by the name that GeoPandas has for it.
    pub const NAMED: [(&str, Self); 5] = [
        ("intersection", Self::Intersection),
        ("union", Self::Union),
        ("identity", Self::Identity),
        ("difference", Self::Difference),
        ("symmetric_difference", Self::SymmetricDifference),
    ];
}

/// What an [`Analysis`] computes.
#[derive(Debug, Clone)]
pub enum Operation {
    /// The pieces into which two tables cut each other.
    Overlay {
        /// Which pieces.
        how: Overlay,
        /// Whether pieces of another dimension than the first table's are dropped.
        keeps_type: bool,
    },
    /// The part of each row of the first table that lies in any row of the second.
    Clip {
        /// Whether parts of a lower dimension than their row's are dropped.
        keeps_type: bool,
    },
    /// Each row of the first table, with the row of the second that it overlaps most.
    LargestOverlap {
        /// Whether a row that meets none is kept.
        keeps_unmatched: bool,
    },
    /// The rows of the second table, with the first's values carried over by area.
    AreaInterpolate {
        /// How many of the values, from the first, are counts to share out.
        extensive: usize,
        /// How many after those are rates to average.
        intensive: usize,
        /// What a count is divided by.
        whole: AreaDenominator,
    },
    /// Getis-Ord Gi* for each row.
    GetisOrd(Neighbourhood),
    /// Local Moran's I for each row.
    LocalMoran(Neighbourhood),
    /// One row with Moran's I.
    GlobalMoran(Neighbourhood),
    /// The local outlier factor of each row, among so many nearest rows.
    LocalOutlierFactor(usize),
}

/// One call of a table function, apart from its tables.
#[derive(Debug, Clone)]
pub struct Analysis {
    /// The function's name, for messages.
    pub function: String,
    /// What it computes.
    pub operation: Operation,
    /// The type in which the tables' geometries meet.
    pub geometry: GeometryType,
    /// How distances and areas are measured.
    pub metric: Metric,
    /// Whether a geometry that is not valid is repaired before an overlay. If not, it is an error.
    pub repairs: bool,
}

impl Analysis {
    /// How many of the first columns of an input are operands.
    fn operand_count(&self, input: usize) -> usize {
        match (&self.operation, input) {
            (Operation::AreaInterpolate { extensive, intensive, .. }, 0) => {
                1 + extensive + intensive
            }
            (Operation::GetisOrd(_) | Operation::LocalMoran(_) | Operation::GlobalMoran(_), _) => 2,
            _ => 1,
        }
    }

    /// The columns that it computes.
    pub fn computed_fields(&self) -> Vec<Field> {
        let double = |name: &str| Field::new(name, DataType::Float64, true);
        let count = |name: &str| Field::new(name, DataType::Int64, true);
        let z_score = double("z_score");
        let p_value = double("p_value");
        match &self.operation {
            Operation::Overlay { .. } | Operation::Clip { .. } => {
                vec![Field::new("piece", self.geometry.data_type(), true)]
            }
            Operation::LargestOverlap { .. } => Vec::new(),
            Operation::AreaInterpolate { extensive, intensive, .. } => (0..extensive + intensive)
                .map(|position| double(&format!("value {position}")))
                .collect(),
            Operation::GetisOrd(_) => {
                vec![count("neighbours"), double("gi_star"), z_score, p_value]
            }
            Operation::LocalMoran(_) => {
                let quadrant = Field::new("quadrant", DataType::Utf8View, true);
                vec![count("neighbours"), double("moran_i"), quadrant, z_score, p_value]
            }
            Operation::GlobalMoran(_) => {
                vec![count("n"), double("moran_i"), double("expected"), z_score, p_value]
            }
            Operation::LocalOutlierFactor(_) => vec![double("lof")],
        }
    }

    /// The output's columns, given those of the inputs.
    fn schema<'a>(&self, inputs: impl Iterator<Item = &'a Schema>) -> Schema {
        let mut fields = Vec::new();
        for (position, input) in inputs.enumerate() {
            let attributes = &input.fields()[self.operand_count(position)..];
            fields.extend(attributes.iter().map(|field| Field::clone(field).with_nullable(true)));
        }
        fields.extend(self.computed_fields());
        Schema::new(fields)
    }
}
