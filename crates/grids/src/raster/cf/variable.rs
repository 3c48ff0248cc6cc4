//! One array of a file, and what its values mean.

use std::ops::Range;
use std::sync::Arc;

use craton_gdal::{Array, Dataset, Number};
use craton_storage::StoredFile;
use datafusion::arrow::array::{
    ArrayRef, Float64Array, StringViewArray, TimestampMicrosecondArray,
};
use datafusion::arrow::buffer::{Buffer, MutableBuffer};
use datafusion::arrow::datatypes::{ArrowNativeType, DataType, TimeUnit};
use datafusion::common::Result;

use super::Contents;
use super::attributes::Attributes;
use super::axis::Axis;
use super::missing::{Defaults, Missing};
use super::time::TimeUnits;
use crate::raster::band::{Band, column_type};
use crate::raster::file::with_pixel;
use crate::raster::open::start_log;

#[derive(Debug, Clone)]
pub(crate) struct Variable {
    /// Its groups, and then its name.
    pub path: Vec<String>,
    /// The name and length of each dimension.
    pub shape: Vec<(String, usize)>,
    /// What the bits of its numbers mean. `None` for text.
    pub(super) band: Option<Band>,
    missing: Option<Missing>,
    time: Option<TimeUnits>,
    /// Whether its column has the values as they are stored.
    is_raw: bool,
    pub axis: Option<Axis>,
    /// The variables that its attributes of these names refer to.
    pub coordinates: Vec<String>,
    pub(super) bounds: String,
    pub(super) grid_mapping: String,
    pub(super) defines_crs: bool,
}

impl Variable {
    /// `None` for an array that no column can hold.
    pub(super) fn describe(
        path: Vec<String>,
        array: &Array<'_>,
        file: &Contents<'_>,
    ) -> Option<Self> {
        let attributes = Attributes(array);
        let shape = array.shape();
        let stored_type = array.data_type()?;
        if !stored_type.is_numeric() && shape.len() > 1 {
            return None;
        }
        let mut units = array.unit();
        if units.is_empty() {
            units = attributes.text("units");
        }
        let first_word = |names: &[&str]| {
            let text = names.iter().map(|name| attributes.text(name)).collect::<Vec<_>>().join(" ");
            text.split([' ', ':']).find(|word| !word.is_empty()).unwrap_or_default().to_owned()
        };
        let mut variable = Self {
            band: None,
            missing: None,
            time: TimeUnits::parse(&units, &attributes.text("calendar")),
            is_raw: false,
            axis: None,
            coordinates: attributes
                .text("coordinates")
                .split_whitespace()
                .map(Into::into)
                .collect(),
            bounds: first_word(&["bounds", "climatology"]),
            grid_mapping: first_word(&["grid_mapping"]),
            defines_crs: shape.is_empty()
                && !first_word(&["grid_mapping_name", "crs_wkt", "spatial_ref"]).is_empty(),
            path,
            shape,
        };
        if stored_type.is_numeric() {
            if variable.time.is_none() && !variable.shape.is_empty() {
                let [standard_name, axis] = ["standard_name", "axis"].map(|it| attributes.text(it));
                variable.axis = Axis::of(variable.name(), &units, &standard_name, &axis);
            }
            variable.describe_numbers(stored_type, attributes, file);
        }
        Some(variable)
    }

    fn describe_numbers(
        &mut self,
        stored: DataType,
        attributes: Attributes<'_>,
        file: &Contents<'_>,
    ) {
        let is_hdf4 = file.driver == "HDF4";
        let scale = attributes.number("scale_factor").unwrap_or(1.0);
        let offset = attributes.number("add_offset").unwrap_or(0.0);
        // HDF4 takes the offset away before it scales.
        let scale_and_offset = [scale, if is_hdf4 { -offset * scale } else { offset }];
        let is_unsigned = attributes.text("_Unsigned").eq_ignore_ascii_case("true");
        let data_type = match stored {
            DataType::Int32 if is_unsigned => DataType::UInt32,
            DataType::Int8 | DataType::Int16 if self.has_unsigned_bytes(attributes, file) => {
                DataType::UInt8
            }
            _ => stored.clone(),
        };
        // GDAL itself writes the nodata of an HDF4 file as an attribute of the whole file.
        let mut nodata = if is_hdf4 { file.global("NoDataValue1") } else { None };
        if attributes.words("_FillValue").is_empty() {
            nodata = nodata.or(attributes.0.nodata().map(|it| it.to_string()));
        }
        let filled_as = match &data_type {
            _ if file.driver != "netCDF" => None,
            DataType::UInt16 if is_unsigned => Some(DataType::Int16),
            DataType::UInt32 if is_unsigned => Some(DataType::Int32),
            own => Some(own.clone()),
        };
        let is_longitude = self.axis.is_some_and(|axis| axis.index == 0 && axis.is_geographic);
        let defaults =
            Defaults { filled_as, nodata, heeds_valid_range: !self.is_coordinate(), is_longitude };
        let mut band = Band::new(data_type, scale_and_offset);
        self.missing = Missing::of(attributes, defaults, &mut band);
        self.band = Some(band);
    }

    /// Older files mark bytes as unsigned only by a valid range that goes beyond 127. GDAL's arrays
    /// may give signed bytes as 16-bit integers, but its rasters tell the two apart.
    fn has_unsigned_bytes(&self, attributes: Attributes<'_>, file: &Contents<'_>) -> bool {
        let most = attributes.numbers("valid_range").get(1).copied();
        let most = most.or(attributes.number("valid_max")).unwrap_or(0.0);
        if !(128.0..256.0).contains(&most) || !attributes.text("_Unsigned").is_empty() {
            return false;
        }
        let raster = file.as_gdal_raster(&self.path);
        raster.is_some_and(|it| it.band(1).is_some_and(|band| band.pixel_bytes() == 1))
    }

    pub fn name(&self) -> &str {
        &self.path[self.path.len() - 1]
    }

    pub(super) fn groups(&self) -> &[String] {
        &self.path[..self.path.len() - 1]
    }

    /// Whether `name` is its name, or its path. GDAL writes the spaces in those as underscores.
    pub fn is_named(&self, name: &str) -> bool {
        let name = name.trim_start_matches('/');
        let is_same =
            |own: &str| own == name || (own.contains(' ') && own.replace(' ', "_") == name);
        is_same(self.name()) || (name.contains('/') && is_same(&self.path.join("/")))
    }

    /// Whether it gives the values of the dimension of its own name.
    pub fn is_coordinate(&self) -> bool {
        matches!(&self.shape[..], [(name, _)] if name == self.name())
    }

    /// The number of its values.
    pub fn cells(&self) -> usize {
        self.shape.iter().fold(1, |cells, (_, length)| cells.saturating_mul(*length))
    }

    /// The whole range of each of its dimensions.
    pub fn whole(&self) -> Vec<Range<usize>> {
        self.shape.iter().map(|(_, length)| 0..*length).collect()
    }

    /// The index of each of its dimensions among those of `other`, if that has them all.
    pub fn dimensions_in(&self, other: &Self) -> Option<Vec<usize>> {
        let mut positions = Vec::new();
        for own in &self.shape {
            let is_free =
                |position: &usize| other.shape[*position] == *own && !positions.contains(position);
            let position = (0..other.shape.len()).find(is_free)?;
            positions.push(position);
        }
        Some(positions)
    }

    fn is_placing(&self) -> bool {
        self.is_coordinate() || self.axis.is_some()
    }

    /// Makes a variable that is not a coordinate give its values as they are stored.
    pub fn make_raw(&mut self) {
        self.is_raw = !self.is_placing();
    }

    /// Makes the variable give its times as text, if any of them is on a day that our calendar
    /// lacks.
    pub fn fit_calendar(&mut self, file: &Contents<'_>) -> Result<()> {
        let Some(mut time) = self.time.filter(|time| !time.is_text && self.band.is_some()) else {
            return Ok(());
        };
        let counts = self.read_numbers(file.stored, &file.dataset, &self.whole())?;
        time.is_text = counts.iter().flatten().any(|count| time.lacks_day(count));
        self.time = Some(time);
        Ok(())
    }

    /// The type of its column.
    pub fn data_type(&self) -> DataType {
        match (&self.band, self.time) {
            (None, _) => DataType::Utf8View,
            (_, Some(time)) if time.is_text => DataType::Utf8View,
            (_, Some(_)) => DataType::Timestamp(TimeUnit::Microsecond, None),
            (Some(band), None) => {
                let is_packed = band.scale_and_offset.is_some();
                let keeps_type = self.is_raw || (self.is_placing() && !is_packed);
                column_type(&band.data_type, is_packed, keeps_type)
            }
        }
    }

    /// Applies `visit` to its array.
    pub(super) fn with_array<T>(
        &self,
        stored: &StoredFile,
        dataset: &Dataset,
        visit: impl FnOnce(&Array<'_>) -> craton_gdal::Result<T>,
    ) -> Result<T> {
        let log = start_log(dataset.gdal());
        let found = dataset.root_group().and_then(|root| visit(&root.array(&self.path)?));
        let found = log.failure().map_or(found.map_err(|cause| cause.to_string()), Err);
        found.map_err(|cause| stored.error(format!("variable {}: {cause}", self.name())))
    }

    fn numeric_band(&self, stored: &StoredFile) -> Result<&Band> {
        self.band.as_ref().ok_or_else(|| stored.error(format!("{} is text", self.name())))
    }

    /// The bits of the numbers in a range of each dimension. All that are missing are the band's nodata.
    pub(super) fn read_bits(
        &self,
        stored: &StoredFile,
        dataset: &Dataset,
        ranges: &[Range<usize>],
    ) -> Result<Buffer> {
        let band = self.numeric_band(stored)?;
        let mut bits = self.with_array(stored, dataset, |array| {
            let is_signed = array.data_type() != Some(DataType::UInt8);
            match band.data_type {
                DataType::UInt8 if !is_signed => read(array, ranges, |it: u8| it),
                DataType::UInt8 | DataType::Int8 => read(array, ranges, |it: i16| it as u8),
                DataType::UInt16 => read(array, ranges, |it: u16| it),
                DataType::Int16 => read(array, ranges, |it: i16| it),
                DataType::UInt32 => read(array, ranges, |it: i64| it as u32),
                DataType::Int32 => read(array, ranges, |it: i32| it),
                DataType::UInt64 => read(array, ranges, |it: u64| it),
                DataType::Int64 => read(array, ranges, |it: i64| it),
                DataType::Float32 => read(array, ranges, |it: f32| it),
                _ => read(array, ranges, |it: f64| it),
            }
        })?;
        if let Some(missing) = &self.missing {
            with_pixel!(band, Bits => missing.apply(band, bits.typed_data_mut::<Bits>()));
        }
        Ok(bits.into())
    }

    /// What the numbers in a range of each dimension measure.
    pub(super) fn read_numbers(
        &self,
        stored: &StoredFile,
        dataset: &Dataset,
        ranges: &[Range<usize>],
    ) -> Result<Float64Array> {
        let band = self.numeric_band(stored)?;
        let bits = self.read_bits(stored, dataset, ranges)?;
        let value_of = band.value_of();
        let measure = |bits: u64| value_of(bits).map(|bits| band.unpacked(bits));
        Ok(with_pixel!(band, Bits => {
            bits.typed_data::<Bits>().iter().map(|bits| measure(Into::into(*bits))).collect()
        }))
    }

    /// Its column's values in a range of each dimension.
    pub fn read(
        &self,
        stored: &StoredFile,
        dataset: &Dataset,
        ranges: &[Range<usize>],
    ) -> Result<ArrayRef> {
        let Some(band) = &self.band else {
            let all = self.with_array(stored, dataset, |array| array.read_text())?;
            if all.len() != self.cells() {
                return Err(
                    stored.error(format!("variable {} lacks some of its text", self.name()))
                );
            }
            let own = ranges.first().map_or(&all[..], |range| &all[range.clone()]);
            return Ok(Arc::new(StringViewArray::from_iter_values(own)));
        };
        if self.time.is_none() && (self.is_raw || self.data_type() != DataType::Float64) {
            let bits = self.read_bits(stored, dataset, ranges)?;
            let value_of = band.value_of();
            return Ok(with_pixel!(band, Bits => {
                band.array(bits.typed_data::<Bits>().iter().map(|bits| value_of(Into::into(*bits))))
            }));
        }
        let numbers = self.read_numbers(stored, dataset, ranges)?;
        let Some(time) = self.time else { return Ok(Arc::new(numbers)) };
        if time.is_text {
            let texts = numbers.iter().map(|count| time.text(count?));
            return Ok(Arc::new(texts.collect::<StringViewArray>()));
        }
        if let Some(count) = numbers.iter().flatten().find(|count| time.lacks_day(*count)) {
            let date = time.text(count).unwrap_or_default();
            let name = self.name();
            return Err(
                stored.error(format!("variable {name}: no timestamp has the Julian day of {date}"))
            );
        }
        let timestamps = numbers.iter().map(|count| time.timestamp(count?));
        Ok(Arc::new(timestamps.collect::<TimestampMicrosecondArray>()))
    }
}

/// Reads numbers as `S`, and keeps what `narrow` makes of them.
fn read<S: Number, N: ArrowNativeType>(
    array: &Array<'_>,
    ranges: &[Range<usize>],
    narrow: impl Fn(S) -> N,
) -> craton_gdal::Result<MutableBuffer> {
    Ok(array.read::<S>(ranges)?.into_iter().map(narrow).collect::<Vec<N>>().into())
}
