//! Results with named fields.

/// Declares a struct that a SQL function can return, alone or in a list, and the column for it.
macro_rules! record {
    ($(#[$doc:meta])* $name:ident $(<$life:lifetime>)? in $column:ident as $sql:literal { $($field:ident: $type:ty),+ $(,)? }) => {
        $(#[$doc])*
        struct $name $(<$life>)? {
            $($field: $type),+
        }

        struct $column $(<$life>)? {
            $($field: <$type as $crate::declare::Output>::Column,)+
            nulls: datafusion::arrow::array::NullBufferBuilder,
        }

        const _: () = {
            use datafusion::arrow::array::{ArrayRef, NullBufferBuilder, StructArray};
            use datafusion::arrow::datatypes::{DataType, Field, Fields};
            use craton_types::GeometryType;
            use $crate::declare::{BatchHint, ColumnBuilder, Item, Output, ResultType, finish_nested};

            #[allow(clippy::extra_unused_lifetimes, reason = "the fields' types may name it")]
            fn fields $(<$life>)? (geometry: &GeometryType) -> Fields {
                let field = |name, of_type: ResultType| Field::new(name, (of_type.data_type)(geometry), true);
                vec![$(field(stringify!($field), <$type as Output>::TYPE)),+].into()
            }

            impl $(<$life>)? ColumnBuilder for $column $(<$life>)? {
                fn new(hint: BatchHint<'_>) -> Self {
                    Self { $($field: ColumnBuilder::new(hint),)+ nulls: NullBufferBuilder::new(hint.rows) }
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

            impl $(<$life>)? Output for $name $(<$life>)? {
                const TYPE: ResultType =
                    ResultType { name: $sql, data_type: |geometry| DataType::Struct(fields(geometry)) };
                type Column = $column $(<$life>)?;

                #[inline]
                fn push(self, column: &mut Self::Column) -> datafusion::common::Result<()> {
                    $(Output::push(self.$field, &mut column.$field)?;)+
                    column.nulls.append_non_null();
                    Ok(())
                }
            }

            impl $(<$life>)? Item for $name $(<$life>)? {
                const LIST_NAME: &'static str = concat!($sql, "[]");
            }
        };
    };
}

pub(crate) use record;
