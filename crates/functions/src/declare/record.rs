//! Results with named fields.

/// Declares a struct that a SQL function can return, alone or in a list, and the column for it.
macro_rules! record {
    ($(#[$doc:meta])* $name:ident in $column:ident as $sql:literal { $($field:ident: $type:ty),+ $(,)? }) => {
        $(#[$doc])*
        struct $name {
            $($field: $type),+
        }

        struct $column {
            $($field: <$type as $crate::declare::Output>::Column,)+
            nulls: datafusion::arrow::array::NullBufferBuilder,
        }

        const _: () = {
            use datafusion::arrow::array::{ArrayRef, NullBufferBuilder, StructArray};
            use datafusion::arrow::datatypes::{DataType, Field, Fields};
            use $crate::GeometryType;
            use $crate::declare::{Gather, Item, Output, ResultType, finish_nested};

            fn fields(geometry: &GeometryType) -> Fields {
                let field = |name, of_type: ResultType| Field::new(name, (of_type.data_type)(geometry), true);
                vec![$(field(stringify!($field), <$type as Output>::TYPE)),+].into()
            }

            impl Gather for $column {
                fn with_capacity(rows: usize) -> Self {
                    Self { $($field: Gather::with_capacity(rows),)+ nulls: NullBufferBuilder::new(rows) }
                }

                fn push_null(&mut self) {
                    $(self.$field.push_null();)+
                    self.nulls.append_null();
                }

                fn finish(mut self, geometry: &GeometryType) -> ArrayRef {
                    let columns = vec![$(finish_nested::<$type>(self.$field, geometry)),+];
                    std::sync::Arc::new(StructArray::new(fields(geometry), columns, self.nulls.finish()))
                }
            }

            impl Output for $name {
                const TYPE: ResultType =
                    ResultType { name: $sql, data_type: |geometry| DataType::Struct(fields(geometry)) };
                type Column = $column;

                fn push(self, column: &mut $column) -> datafusion::common::Result<()> {
                    $(Output::push(self.$field, &mut column.$field)?;)+
                    column.nulls.append_non_null();
                    Ok(())
                }
            }

            impl Item for $name {
                const LIST_NAME: &'static str = concat!($sql, "[]");
            }
        };
    };
}

pub(crate) use record;
