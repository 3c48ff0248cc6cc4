//! The layers of a vector file, each of which is a table of features.

use std::ffi::c_int;
use std::marker::PhantomData;

use arrow_schema::{DataType, TimeUnit};

use crate::api::{Handle, SUCCESS};
use crate::error::{Error, Result};
use crate::feature::{Feature, NewFeature, field_type};
use crate::library::Gdal;
use crate::memory::{Owned, c_string, copy_text};
use crate::spatial_ref::SpatialRef;

/// Values of `OGRFieldSubType`.
const PLAIN: c_int = 0;
const BOOLEAN: c_int = 1;
const INT16: c_int = 2;
const FLOAT32: c_int = 3;

/// GDAL's types and subtypes, and the Arrow type of each. Whatever else it has is text.
fn field_types() -> [(c_int, c_int, DataType); 15] {
    use field_type::*;
    let list = |item| DataType::new_list(item, true);
    [
        (INTEGER, BOOLEAN, DataType::Boolean),
        (INTEGER, INT16, DataType::Int16),
        (INTEGER, PLAIN, DataType::Int32),
        (INTEGER64, PLAIN, DataType::Int64),
        (REAL, FLOAT32, DataType::Float32),
        (REAL, PLAIN, DataType::Float64),
        (STRING, PLAIN, DataType::Utf8View),
        (BINARY, PLAIN, DataType::BinaryView),
        (DATE, PLAIN, DataType::Date32),
        (TIME, PLAIN, DataType::Time32(TimeUnit::Millisecond)),
        (DATE_TIME, PLAIN, DataType::Timestamp(TimeUnit::Millisecond, None)),
        (INTEGER_LIST, PLAIN, list(DataType::Int32)),
        (INTEGER64_LIST, PLAIN, list(DataType::Int64)),
        (REAL_LIST, PLAIN, list(DataType::Float64)),
        (STRING_LIST, PLAIN, list(DataType::Utf8View)),
    ]
}

/// A layer, which has the sole use of its dataset while it lives.
pub struct Layer<'a> {
    gdal: &'static Gdal,
    handle: Handle,
    _dataset: PhantomData<&'a mut ()>,
}

impl Layer<'_> {
    /// # Safety
    ///
    /// `handle` is null, or a layer that outlives the result.
    pub(crate) unsafe fn new(gdal: &'static Gdal, handle: Handle) -> Option<Self> {
        (!handle.is_null()).then_some(Self { gdal, handle, _dataset: PhantomData })
    }

    /// Its name.
    pub fn name(&self) -> String {
        // SAFETY: the layer is alive, and owns the name.
        unsafe { copy_text(self.gdal.api.OGR_L_GetName(self.handle)) }.unwrap_or_default()
    }

    /// The name of the column that holds its keys, which is empty if there is none.
    pub fn key_name(&self) -> String {
        // SAFETY: the layer is alive, and owns the name.
        unsafe { copy_text(self.gdal.api.OGR_L_GetFIDColumn(self.handle)) }.unwrap_or_default()
    }

    /// The `OGRwkbGeometryType` that it is declared to hold, without Z or M.
    pub fn geometry_kind(&self) -> u32 {
        let api = &self.gdal.api;
        // SAFETY: the layer is alive.
        unsafe { api.OGR_GT_Flatten(api.OGR_L_GetGeomType(self.handle)) }
    }

    /// The number of its features, if that is known without reading them.
    pub fn stated_count(&self) -> Option<u64> {
        // SAFETY: the layer is alive.
        unsafe { self.gdal.api.OGR_L_GetFeatureCount(self.handle, 0) }.try_into().ok()
    }

    /// The least and the greatest x and y, if they are known without reading the features.
    pub fn stated_extent(&self) -> Option<[[f64; 2]; 2]> {
        let mut extent = [0.0; 4];
        // SAFETY: the layer is alive, and an `OGREnvelope` is four numbers.
        let code = unsafe { self.gdal.api.OGR_L_GetExtent(self.handle, &mut extent, 0) };
        let [min_x, max_x, min_y, max_y] = extent;
        (code == SUCCESS).then_some([[min_x, min_y], [max_x, max_y]])
    }

    /// The name and type of each field.
    pub fn fields(&self) -> Vec<(String, DataType)> {
        let api = &self.gdal.api;
        // SAFETY: the layer is alive and owns its definition, which has a field at each index.
        unsafe {
            let definition = api.OGR_L_GetLayerDefn(self.handle);
            let describe = |index| {
                let field = api.OGR_FD_GetFieldDefn(definition, index);
                let subtypes = [api.OGR_Fld_GetSubType(field), PLAIN];
                let found = field_types().into_iter().find(|(main, subtype, _)| {
                    *main == api.OGR_Fld_GetType(field) && subtypes.contains(subtype)
                });
                let name = copy_text(api.OGR_Fld_GetNameRef(field)).unwrap_or_default();
                (name, found.map_or(DataType::Utf8View, |(.., data_type)| data_type))
            };
            (0..api.OGR_FD_GetFieldCount(definition)).map(describe).collect()
        }
    }

    /// The name, which may be empty, and the CRS of each geometry field.
    pub fn geometry_fields(&self) -> Vec<(String, Option<SpatialRef>)> {
        let api = &self.gdal.api;
        // SAFETY: the layer is alive and owns its definition, which has a field at each index.
        unsafe {
            let definition = api.OGR_L_GetLayerDefn(self.handle);
            let describe = |index| {
                let field = api.OGR_FD_GetGeomFieldDefn(definition, index);
                let name = copy_text(api.OGR_GFld_GetNameRef(field)).unwrap_or_default();
                (name, SpatialRef::copy_of(self.gdal, api.OGR_GFld_GetSpatialRef(field)))
            };
            (0..api.OGR_FD_GetGeomFieldCount(definition)).map(describe).collect()
        }
    }

    /// Moves the cursor back to the first feature.
    pub fn rewind(&mut self) {
        // SAFETY: the layer is alive.
        unsafe { self.gdal.api.OGR_L_ResetReading(self.handle) }
    }

    /// The feature at the cursor. `None` at the end, and also after a failure that the log has.
    #[inline]
    pub fn next_feature(&mut self) -> Option<Feature<'_>> {
        let api = &self.gdal.api;
        // SAFETY: the layer is alive, and gives the feature away.
        unsafe { Feature::new(api, api.OGR_L_GetNextFeature(self.handle)) }
    }

    /// Adds a field for an Arrow type that GDAL has, or else one of text. If `may_adapt`, the driver may
    /// change a name or a type that its format cannot hold.
    pub fn add_field(&mut self, name: &str, data_type: &DataType, may_adapt: bool) -> Result<()> {
        let zoneless = match data_type {
            DataType::Timestamp(unit, _) => &DataType::Timestamp(*unit, None),
            other => other,
        };
        let found = field_types().into_iter().find(|(.., own)| own == zoneless);
        let (main, subtype, _) = found.unwrap_or((field_type::STRING, PLAIN, DataType::Utf8View));
        let name = c_string(name)?;
        let api = &self.gdal.api;
        let log = self.gdal.log();
        // SAFETY: the layer is alive and has no live feature. It copies the definition of the field.
        let is_added = unsafe {
            let field = Owned::new(api.OGR_Fld_Create(name.as_ptr(), main), api.OGR_Fld_Destroy);
            field.is_some_and(|field| {
                api.OGR_Fld_SetSubType(field.get(), subtype);
                api.OGR_L_CreateField(self.handle, field.get(), may_adapt.into()) == SUCCESS
            })
        };
        log.check(is_added, "add the field")
    }

    /// A feature to fill in and write to this layer.
    pub fn new_feature(&mut self) -> Result<NewFeature<'_>> {
        // SAFETY: the layer is alive, and is borrowed for as long as the feature is.
        unsafe { NewFeature::new(&self.gdal.api, self.handle) }
            .ok_or_else(|| Error::cannot("make a feature"))
    }
}
