//! The tables and columns that one `FROM` clause brings into scope.

use craton_functions::signatures::struct_fields;
use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::{Expr, Ident, WindowSpec};

use super::numerics::ExactKind;
use crate::column_notes::ColumnNotes;
use crate::syntax::qualified;

/// A column of a table or of a select list.
#[derive(Clone, Default)]
pub(super) struct Column {
    /// It is empty if this stands for one or more columns whose names only DataFusion knows.
    pub name: String,
    /// What PostgreSQL calls a computed column that has no alias, such as `count`. It is understood too.
    pub alternate: Option<String>,
    /// Its kind of number, if it is sure not to be a float.
    pub exactness: Option<ExactKind>,
    /// Whether it is sure to have a declared scale, as a cast to `numeric(p, s)` has.
    pub has_scale: bool,
    /// The names of its fields, if it is known to be a struct.
    pub fields: Vec<String>,
}

impl Column {
    pub fn named(name: String) -> Self {
        Self { name, ..Self::default() }
    }

    pub fn of_field(field: &FieldRef) -> Self {
        let fields = struct_fields(field.data_type()).unwrap_or_default();
        let notes = ColumnNotes::attached_to(field);
        let has_scale = !notes.has_free_scale && fields.is_empty();
        let exactness = ExactKind::of_type(field.data_type());
        Self {
            name: field.name().clone(),
            alternate: notes.alternate,
            exactness,
            has_scale,
            fields,
        }
    }

    pub fn notes(&self) -> ColumnNotes {
        ColumnNotes { has_free_scale: !self.has_scale, alternate: self.alternate.clone() }
    }

    pub fn unknown() -> Self {
        Self::default()
    }

    pub fn is_unknown(&self) -> bool {
        self.name.is_empty()
    }
}

/// Marks columns whose scales may have been computed, as a view's or a union's, as having none declared.
pub(super) fn forget_scales(columns: &mut [Column]) {
    for column in columns {
        column.has_scale = false;
    }
}

/// A table in a `FROM` clause.
pub(super) struct Relation {
    /// The schema that the statement names before it, if any.
    pub schema: Option<String>,
    /// Its name as the statement has it.
    pub name: String,
    /// Its name in the plan, which no table of an enclosing query has.
    pub alias: String,
    pub columns: Vec<Column>,
    /// Whether `count(t.*)` or a whole-row value must tell its rows from those that an outer join pads.
    pub is_counted: bool,
    pub extras: super::extras::Extras,
}

/// A column as `*` and bare names see it.
#[derive(Clone)]
pub(super) struct VisibleColumn {
    pub column: Column,
    pub source: ColumnSource,
}

#[derive(Clone)]
pub(super) enum ColumnSource {
    /// The table of this alias.
    Table(String),
    /// The value of a key of `USING`, which hides the two columns that it was merged from.
    Merged(Box<Expr>),
}

impl VisibleColumn {
    pub fn value(&self) -> Expr {
        match &self.source {
            ColumnSource::Table(alias) => qualified(alias, &self.column.name),
            ColumnSource::Merged(value) => Expr::clone(value),
        }
    }
}

/// How many of a scope's first tables and columns cannot be named.
#[derive(Clone, Copy, Default)]
pub(super) struct HiddenPrefix {
    pub relations: usize,
    pub columns: usize,
}

#[derive(Default)]
pub(super) struct Scope {
    pub relations: Vec<Relation>,
    pub columns: Vec<VisibleColumn>,
    /// An `ON` clause sees only the tables that it joins, and a subquery that is not lateral sees none.
    pub hidden: HiddenPrefix,
    /// The aliases of the select list, once they may be named.
    pub aliases: Vec<Column>,
    pub windows: Vec<(String, WindowSpec)>,
    /// The names of the columns that have been referred to.
    pub used: Vec<String>,
    /// Whether a `*` renames any of its columns.
    pub has_renaming: bool,
}

impl Scope {
    /// Hides all the tables and columns that the scope has so far.
    pub fn extent(&self) -> HiddenPrefix {
        HiddenPrefix { relations: self.relations.len(), columns: self.columns.len() }
    }

    /// The table of this name, and of this schema if one is given.
    pub fn relation(&mut self, schema: Option<&str>, name: &str) -> Option<&mut Relation> {
        self.relations[self.hidden.relations..].iter_mut().find(|relation| {
            let own = relation.schema.as_deref().unwrap_or("public");
            relation.name == name && schema.is_none_or(|schema| schema == own)
        })
    }

    pub fn visible(&self) -> &[VisibleColumn] {
        &self.columns[self.hidden.columns..]
    }

    /// Whether DataFusion's `*` would give other columns than PostgreSQL's.
    pub fn changes_star(&self) -> bool {
        self.has_renaming
            || self
                .relations
                .iter()
                .any(|relation| relation.is_counted || relation.extras.are_named)
            || self.columns.iter().any(|column| matches!(column.source, ColumnSource::Merged(_)))
    }
}

/// The position of the first column that `ident` means, if it means any.
pub(super) fn position<'a>(
    ident: &Ident,
    columns: impl Iterator<Item = &'a Column> + Clone,
) -> Result<Option<usize>> {
    let spelled = |name: &str| columns.clone().position(|column| column.name == name);
    if let Some(exact) = spelled(&ident.value) {
        return Ok(Some(exact));
    }
    if ident.quote_style.is_some() {
        return Ok(columns.clone().position(|it| it.alternate.as_ref() == Some(&ident.value)));
    }
    let lower = ident.value.to_lowercase();
    if let Some(folded) = spelled(&lower) {
        return Ok(Some(folded));
    }
    let mut alike = columns.clone().filter(|column| column.name.to_lowercase() == lower);
    let Some(first) = alike.next() else {
        let is_alike = |name: &String| name.to_lowercase() == lower;
        return Ok(columns.clone().position(|it| it.alternate.as_ref().is_some_and(is_alike)));
    };
    match alike.find(|other| other.name != first.name) {
        None => Ok(spelled(&first.name)),
        Some(other) => plan_err!(
            "{ident} could be column {:?} or {:?}\nhelp: write the one meant in double quotes",
            first.name,
            other.name
        ),
    }
}

/// Quotes `ident` as the column that it means, and returns that column's position.
pub(super) fn respell<'a>(
    ident: &mut Ident,
    mut columns: impl Iterator<Item = &'a Column> + Clone,
) -> Result<Option<usize>> {
    let found = position(ident, columns.clone())?;
    if let Some(column) = found.and_then(|found| columns.nth(found)) {
        *ident = Ident::with_quote_and_span('"', ident.span, column.name.clone());
    }
    Ok(found)
}

/// The position of the one column that `ident` means. It is an error if two tables have it.
pub(super) fn only_position(ident: &Ident, columns: &[VisibleColumn]) -> Result<Option<usize>> {
    let Some(found) = position(ident, columns.iter().map(|visible| &visible.column))? else {
        return Ok(None);
    };
    let name = &columns[found].column.name;
    let namesakes =
        columns[found + 1..].iter().map(|other| &other.column).filter(|other| other.name == *name);
    if position(ident, namesakes)?.is_some() {
        return plan_err!(
            "the column {name} is ambiguous, as several tables have one\n\
             help: write its table before it, as in t.{ident}"
        );
    }
    Ok(Some(found))
}
