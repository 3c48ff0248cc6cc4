//! The one reader of NetCDF and HDF files, by the CF conventions.
//!
//! GDAL supplies only the stored arrays, their attributes and the CRS. What the values mean is
//! decided in [`Variable`], and where they lie in [`Position`]. The table of a file and the
//! [`Slices`] that the `RS_` functions and `polygonize` read are both built on those two, so they
//! cannot disagree.

mod attributes;
mod axis;
mod blocks;
mod classic;
mod layout;
mod missing;
mod position;

mod slices;
mod time;
mod values;
mod variable;

use std::io::Read;

pub(super) use blocks::BlockCache;
pub(super) use classic::check_length;
use craton_gdal::{Array, Dataset, Group, OpenMode};
use craton_storage::StoredFile;
use datafusion::common::Result;

use super::open::{CUBE_DRIVERS, cube_driver, load_gdal, open_dataset, start_log};
pub(super) use position::{Ordinate, Position};
pub(super) use slices::Slices;
pub(super) use values::Values;
pub(super) use variable::Variable;

const MAX_GROUP_DEPTH: usize = 8;
/// A variable of one dimension is kept in memory, to prune by, if it has no more values than this.
pub(super) const MAX_KEPT_VALUES: usize = 1 << 22;

/// A handle to the arrays of a file, which must be on disk.
pub(super) fn open_arrays(stored: &StoredFile) -> Result<Dataset> {
    let path = stored.local_path().map(|path| path.display().to_string()).unwrap_or_default();
    open_dataset(stored, &path, OpenMode::Arrays, &CUBE_DRIVERS).or_else(|cause| {
        // A GDAL may have some of the three drivers, and lack the one that this file needs.
        let mut start = [0; 4];
        if let Some(mut file) = stored.open_local()?
            && file.read_exact(&mut start).is_ok()
            && let Some(needed) = cube_driver(&start)
        {
            load_gdal(stored)?
                .require_any_driver(&[needed])
                .map_err(|cause| stored.error(cause))?;
        }
        Err(cause)
    })
}

/// An open file, and what is in it.
pub(super) struct Contents<'a> {
    pub stored: &'a StoredFile,
    pub dataset: Dataset,
    /// The name of GDAL's driver.
    pub driver: String,
    pub variables: Vec<Variable>,
    /// The names of the arrays that no column can hold.
    pub unreadable: Vec<String>,
}

impl<'a> Contents<'a> {
    pub fn open(stored: &'a StoredFile) -> Result<Self> {
        check_length(stored)?;
        let dataset = open_arrays(stored)?;
        let driver = dataset.driver_name();
        let mut contents =
            Self { stored, dataset, driver, variables: Vec::new(), unreadable: Vec::new() };
        let _log = start_log(contents.dataset.gdal());
        let mut found = Vec::new();
        let listed =
            contents.dataset.root_group().and_then(|root| contents.list(&root, &[], &mut found));
        listed.map_err(|cause| stored.error(cause))?;
        for (name, variable) in found {
            match variable {
                Some(variable) => contents.variables.push(variable),
                None => contents.unreadable.push(name),
            }
        }
        Ok(contents)
    }

    fn list(
        &self,
        group: &Group<'_>,
        groups: &[String],
        found: &mut Vec<(String, Option<Variable>)>,
    ) -> craton_gdal::Result<()> {
        let within = |name: &String| [groups, std::slice::from_ref(name)].concat();
        for name in group.array_names() {
            let array = group.array(std::slice::from_ref(&name))?;
            let variable = Variable::describe(within(&name), &array, self);
            found.push((name, variable));
        }
        if groups.len() < MAX_GROUP_DEPTH {
            for name in group.group_names() {
                self.list(&group.group(&name)?, &within(&name), found)?;
            }
        }
        Ok(())
    }

    /// The variable that a user has asked for.
    pub fn named(&self, name: &str) -> Result<&Variable> {
        self.variables.iter().find(|variable| variable.is_named(name)).ok_or_else(|| {
            if self.unreadable.iter().any(|own| own == name) {
                return self.stored.error(format!("{name} {UNREADABLE}"));
            }
            let names: Vec<&str> = self.variables.iter().map(Variable::name).collect();
            self.stored.error(format!("it has no variable {name}, only {}", names.join(", ")))
        })
    }

    /// All the variables, with those first that are in or nearest to the group of `variable`.
    pub fn around(&self, variable: &Variable) -> Vec<&Variable> {
        let mut all: Vec<&Variable> = self.variables.iter().collect();
        all.sort_by_key(|other| {
            let shared = other.groups().iter().zip(variable.groups()).take_while(|(a, b)| a == b);
            (std::cmp::Reverse(shared.count()), other.groups().len())
        });
        all
    }

    /// The variable to which an attribute of `variable` refers by `name`.
    fn referred(&self, variable: &Variable, name: &str) -> Option<&Variable> {
        self.around(variable).into_iter().find(|other| other.is_named(name))
    }

    /// Whether `variable` holds no data, but the bounds of cells or the definition of a CRS.
    pub fn is_ancillary(&self, variable: &Variable) -> bool {
        let refers = |other: &Variable| {
            variable.is_named(&other.bounds) || variable.is_named(&other.grid_mapping)
        };
        variable.defines_crs || self.variables.iter().any(refers)
    }

    /// The text of an attribute of the whole file.
    fn global(&self, name: &str) -> Option<String> {
        let root = self.dataset.root_group().ok()?;
        let values = root.attribute(name)?.strings();
        Some(values.into_iter().next().unwrap_or_default())
    }

    /// The array that holds `variable`.
    fn array(&self, variable: &Variable) -> Option<Array<'_>> {
        self.dataset.root_group().and_then(|root| root.array(&variable.path)).ok()
    }

    /// A variable of a NetCDF file as a raster of GDAL's own, which knows a little more of it.
    fn as_gdal_raster(&self, path: &[String]) -> Option<Dataset> {
        if self.driver != "netCDF" {
            return None;
        }
        let root = if path.len() > 1 { "/" } else { "" };
        let file = self.stored.local_path()?.display();
        let name = format!("NETCDF:\"{file}\":{root}{}", path.join("/"));
        open_dataset(self.stored, &name, OpenMode::Raster, &["netCDF"]).ok()
    }
}

/// Why an array has no [`Variable`].
pub(super) const UNREADABLE: &str =
    "cannot be read, as it has compound or complex values or text of several dimensions";
