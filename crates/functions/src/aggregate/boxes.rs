//! The accumulator that keeps only each group's box.

use std::sync::Arc;

use craton_geometry::{Bounded, Bounds, Geometry, construct, wkb};
use craton_types::{GeometryType, query_error};
use datafusion::arrow::array::{
    ArrayRef, AsArray, BinaryViewArray, BooleanArray, FixedSizeBinaryArray,
};
use datafusion::arrow::buffer::Buffer;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};

use super::gathered::for_each_chosen;
use super::kernel::BoundCall;
use super::one_group::Grouped;

const BOX_BYTES: i32 = 32;

#[derive(Debug, Clone)]
pub(super) struct Boxes {
    call: BoundCall,
    result_type: GeometryType,
    boxes: Vec<Bounds>,
}

impl Boxes {
    pub const STATE_TYPE: DataType = DataType::FixedSizeBinary(BOX_BYTES);

    pub fn new(call: BoundCall, args: &AccumulatorArgs) -> Self {
        let result_type = GeometryType::of(args.return_type()).unwrap_or_default();
        Self { call, result_type, boxes: Vec::new() }
    }
}

impl GroupsAccumulator for Boxes {
    fn update_batch(
        &mut self,
        columns: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.hold_groups(group_count);
        let values = self.call.wkb_of(&columns[0])?;
        let mut first_error = None;
        for_each_chosen(&columns[0], groups.iter().copied(), filter, |row, group| {
            let bytes = values.value(row);
            let bounds = match wkb::read_plain_point(bytes) {
                Some(point) => Bounds::of_point(point),
                None => match Geometry::reopen(bytes) {
                    Ok(geometry) => Bounded::new(geometry).bounds,
                    Err(error) => return first_error = Some(error),
                },
            };
            self.boxes[group] = self.boxes[group].union(&bounds);
        });
        first_error.map_or(Ok(()), |error| Err(query_error(error)))
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.hold_groups(group_count);
        for (state, group) in states[0].as_fixed_size_binary().iter().zip(groups) {
            if let Some(&[xmin, ymin, xmax, ymax]) = state.map(|state| state.as_chunks().0) {
                let [min, max] = [[xmin, ymin], [xmax, ymax]].map(|xy| xy.map(f64::from_le_bytes));
                self.boxes[*group] = self.boxes[*group].union(&Bounds { min, max });
            }
        }
        Ok(())
    }

    fn convert_to_state(
        &self,
        columns: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let rows: Vec<_> = (0..columns[0].len()).collect();
        let mut own = Self {
            call: self.call.clone(),
            result_type: GeometryType::default(),
            boxes: Vec::new(),
        };
        own.update_batch(columns, &rows, filter, rows.len())?;
        own.state(EmitTo::All)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        let corners = emit
            .take_needed(&mut self.boxes)
            .into_iter()
            .flat_map(|Bounds { min, max }| [min, max]);
        let bytes: Vec<u8> = corners.flatten().flat_map(f64::to_le_bytes).collect();
        Ok(vec![Arc::new(FixedSizeBinaryArray::try_new(BOX_BYTES, Buffer::from_vec(bytes), None)?)])
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let envelope = |bounds: Bounds| (!bounds.is_empty()).then(|| construct::envelope(bounds).0);
        let envelopes: BinaryViewArray =
            emit.take_needed(&mut self.boxes).into_iter().map(envelope).collect();
        Ok(self.result_type.wrap(envelopes))
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.boxes.capacity() * size_of::<Bounds>()
    }
}

impl Grouped for Boxes {
    fn hold_groups(&mut self, count: usize) {
        self.boxes.resize(count, Bounds::EMPTY);
    }
}
