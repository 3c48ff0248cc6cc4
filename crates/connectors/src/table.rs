//! What is known of a collection once it is opened.

use craton_formats::{ColumnType, FeatureId, FeatureLayout, Grammar};
use craton_types::{Crs, Warnings};
use datafusion::arrow::datatypes::{DataType, FieldRef, Schema, TimeUnit};
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use serde::{Deserialize, Serialize};

use crate::access::Access;
use crate::api::{AnyApi, Api, Comparability, Description, Field, Time};
use crate::filter::{Comparison, Constant, Filter, Test};
use crate::options::Options;

/// The column by whose ranges a collection is cut.
#[derive(Clone, Serialize, Deserialize)]
pub struct Key {
    pub name: String,
    pub column_type: ColumnType,
    /// Whether it is the service's own, and so never NULL.
    pub is_own: bool,
    /// The bounds that the user gave, ascending.
    pub divisions: Vec<Constant>,
}

/// All that is known of a collection before a scan of it is planned.
#[derive(Clone, Serialize, Deserialize)]
pub struct Table {
    /// What messages call it.
    pub name: String,
    pub access: Access,
    api: AnyApi,
    grammar: Grammar,
    id: FeatureId,
    /// The columns in their order, except the geometry, which is last.
    pub fields: Vec<Field>,
    srid: Option<i32>,
    pub key: Option<Key>,
    pub chunk_size: u64,
    pub pushes_columns: bool,
    pub pushes_filters: bool,
    pub verifies: bool,
    pub every_column_used: bool,
}

impl Table {
    pub fn new(
        name: &str,
        description: Description,
        access: Access,
        options: &Options,
        every_column_used: bool,
    ) -> Self {
        let Description { api, grammar, properties, id, id_name, key, crs, .. } = description;
        let id_field = matches!(id, FeatureId::Column(_)).then(|| {
            Field::declared(id_name.unwrap_or_default(), id_name.map(|_| ColumnType::Text))
        });
        let own_key = |name| Key {
            name,
            column_type: ColumnType::Integer,
            is_own: true,
            divisions: Vec::new(),
        };
        let capabilities = api.get().capabilities();
        let chunk_size = options.chunk_size.unwrap_or(capabilities.chunk_size);
        Self {
            name: name.to_owned(),
            access,
            api,
            grammar,
            id,
            fields: id_field.into_iter().chain(properties.into_iter().flatten()).collect(),
            srid: crs.and_then(|crs| crs.srid()),
            key: key.map(own_key),
            chunk_size: chunk_size.min(capabilities.max_chunk_size),
            pushes_columns: options.push_columns.unwrap_or(capabilities.gains_by_fewer_columns),
            pushes_filters: options.push_filters.unwrap_or(true),
            verifies: options.verify.unwrap_or(true),
            every_column_used,
        }
    }

    pub fn api(&self) -> &dyn Api {
        self.api.get()
    }

    pub fn crs(&self) -> Option<Crs> {
        Crs::from_srid(self.srid?.into())
    }

    /// The index of the first column that is a property.
    pub fn first_property(&self) -> usize {
        usize::from(matches!(self.id, FeatureId::Column(_)))
    }

    pub fn layout(&self) -> FeatureLayout {
        let properties = self.fields[self.first_property()..].iter();
        let properties = properties.map(|field| (field.name.clone(), field.column_type)).collect();
        FeatureLayout { grammar: self.grammar, id: self.id.clone(), properties, crs: self.crs() }
    }

    pub fn schema(&self) -> Result<Schema> {
        let typed = |(index, column): (usize, &FieldRef)| {
            let data_type = match self.fields.get(index).and_then(|field| field.time) {
                Some(Time::Instant) => {
                    DataType::Timestamp(TimeUnit::Millisecond, Some("UTC".into()))
                }
                Some(Time::Local) => DataType::Timestamp(TimeUnit::Millisecond, None),
                Some(Time::Day) => DataType::Date32,
                None => column.data_type().clone(),
            };
            column.as_ref().clone().with_data_type(data_type)
        };
        let parsed = self.layout().schema()?;
        Ok(Schema::new(parsed.fields().iter().enumerate().map(typed).collect::<Vec<_>>()))
    }

    /// Makes the column `name` the key. If the server cannot filter by its ranges, it warns.
    pub fn choose_key(
        &mut self,
        name: &str,
        divisions: &[String],
        warnings: &Warnings,
    ) -> Result<()> {
        let schema = self.schema()?;
        let names = || schema.fields().iter().map(|field| field.name()).zip(&self.fields);
        let exact = names().find(|(own, _)| *own == name);
        let Some((_, field)) = exact.or(names().find(|(own, _)| own.eq_ignore_ascii_case(name)))
        else {
            let names: Vec<&str> = names().map(|(own, _)| own.as_str()).collect();
            return plan_err!(
                "{}: the key {name} is no column\nhelp: the columns are {}",
                self.name,
                names.join(", ")
            );
        };
        let bound = |text: &str| match field.column_type {
            _ if field.time.is_some() => None,
            ColumnType::Integer => text.parse().ok().map(Constant::Integer),
            ColumnType::Double => {
                text.parse().ok().filter(|x: &f64| x.is_finite()).map(Constant::Double)
            }
            ColumnType::Text => Some(Constant::Text(text.to_owned())),
            _ => None,
        };
        let Some(any_bound) = bound("0") else {
            return plan_err!("{}: the key {name} must hold numbers or text", self.name);
        };
        let mut divisions = (divisions.iter().map(|text| bound(text).ok_or(text)))
            .collect::<Result<Vec<_>, _>>()
            .map_err(|text| plan_datafusion_err!("the division {text:?} is no value of {name}"))?;
        divisions.dedup();
        if !divisions.is_sorted() {
            return plan_err!("the divisions of {name} must ascend");
        }
        let test = Test::Compare(Comparison::Less, any_bound);
        let exactly = Some(Filter::Test(field.name.clone(), test.clone()));
        if field.comparability == Comparability::None
            || self.api().superset_filter(field, test) != exactly
        {
            let table = &self.name;
            warnings.push(format!("{table}: the server cannot filter by ranges of the key {name}"));
            return Ok(());
        }
        let is_own = self.key.as_ref().is_some_and(|key| key.name == field.name);
        let name = field.name.clone();
        let column_type = field.column_type;
        self.key = Some(Key { name, column_type, is_own, divisions });
        Ok(())
    }
}
