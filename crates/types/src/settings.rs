//! The settings that `SET craton.name = 'value'` changes.

use std::any::Any;

pub use craton_geometry::InvalidGeometry;
use craton_index::{PartitionScheme, Strategy, ThreadPool};
use datafusion::common::config::{ConfigEntry, ConfigExtension, ConfigOptions, ExtensionOptions};
use datafusion::common::{Result, plan_datafusion_err, plan_err};

use crate::parse_size;

/// The type of a setting.
trait Value: Sized {
    fn parse(name: &str, text: &str) -> Result<Self>;
    fn text(self) -> Option<String>;
}

/// A number of bytes, or `auto`.
impl Value for Option<usize> {
    fn parse(name: &str, text: &str) -> Result<Self> {
        if text.eq_ignore_ascii_case("auto") {
            Ok(None)
        } else {
            parse_size(text)
                .map(Some)
                .map_err(|cause| plan_datafusion_err!("craton.{name}: {cause}"))
        }
    }

    fn text(self) -> Option<String> {
        Some(self.map_or_else(|| "auto".to_owned(), |bytes| format!("{bytes}B")))
    }
}

/// A setting that is one of a few words.
trait Choice: Copy + PartialEq + 'static {
    const WORDS: &[(&str, Self)];
}

impl<T: Choice> Value for T {
    fn parse(name: &str, text: &str) -> Result<Self> {
        let found = Self::WORDS.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
        found.map(|(_, choice)| *choice).ok_or_else(|| {
            let words: Vec<&str> = Self::WORDS.iter().map(|(word, _)| *word).collect();
            plan_datafusion_err!(
                "craton.{name} cannot be {text:?}\nhelp: it is one of {}",
                words.join(", ")
            )
        })
    }

    fn text(self) -> Option<String> {
        Self::WORDS.iter().find(|(_, choice)| *choice == self).map(|(word, _)| (*word).to_owned())
    }
}

impl Choice for InvalidGeometry {
    const WORDS: &[(&str, Self)] = &[("error", Self::Error), ("repair", Self::Repair)];
}

impl Choice for Strategy {
    const WORDS: &[(&str, Self)] = &[
        ("auto", Self::Auto),
        ("rtree", Self::RTree),
        ("quadtree", Self::Cells),
        ("none", Self::BruteForce),
    ];
}

impl Choice for PartitionScheme {
    const WORDS: &[(&str, Self)] =
        &[("kdb", Self::Kdb), ("quadtree", Self::QuadTree), ("str", Self::Str)];
}

/// Where points are located in polygons. It never changes an answer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Device {
    /// The CPU, until a join proves long enough and slow enough for a discrete card to shorten it.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// A GPU. It is an error if there is none.
    Gpu,
}

impl Choice for Device {
    const WORDS: &[(&str, Self)] = &[("auto", Self::Auto), ("cpu", Self::Cpu), ("gpu", Self::Gpu)];
}

macro_rules! settings {
    ($(#[doc = $description:literal] $name:ident: $choice:ty,)*) => {
        /// A session's settings.
        #[derive(Debug, Clone, Default)]
        pub struct Settings {
            $(#[doc = $description] pub $name: $choice,)*
            /// The session's threads for work that a kernel shares out. `SET` cannot change it.
            pub pool: ThreadPool,
        }

        impl ExtensionOptions for Settings {
            fn as_any(&self) -> &dyn Any {
                self
            }

            fn as_any_mut(&mut self) -> &mut dyn Any {
                self
            }

            fn cloned(&self) -> Box<dyn ExtensionOptions> {
                Box::new(self.clone())
            }

            fn set(&mut self, name: &str, text: &str) -> Result<()> {
                match name {
                    $(stringify!($name) => self.$name = Value::parse(name, text)?,)*
                    _ => {
                        let names = [$(stringify!($name)),*].join(", ");
                        return plan_err!("there is no setting craton.{name}\nhelp: the settings are {names}");
                    }
                }
                Ok(())
            }

            /// Keys have their prefix, without which they would not reach another process.
            fn entries(&self) -> Vec<ConfigEntry> {
                vec![$(ConfigEntry {
                    key: concat!("craton.", stringify!($name)).to_owned(),
                    value: self.$name.text(),
                    description: $description.trim_ascii(),
                }),*]
            }
        }
    };
}

settings! {
    /// What overlay and dissolve do with a geometry that is not valid.
    invalid_geometry: InvalidGeometry,
    /// The index that a spatial join uses.
    index: Strategy,
    /// How a spatial join that does not fit in memory is cut into parts.
    partitioner: PartitionScheme,
    /// The memory in which a spatial join holds its indexed side. `auto` is half of what is free.
    join_memory: Option<usize>,
    /// Where points are located in polygons.
    device: Device,
    /// The most that one index of polygons may take on the GPU. `auto` is 1 GiB.
    gpu_memory: Option<usize>,
}

impl ConfigExtension for Settings {
    const PREFIX: &'static str = "craton";
}

impl Settings {
    /// The settings among a session's options.
    pub fn of(options: &ConfigOptions) -> Self {
        options.extensions.get().cloned().unwrap_or_default()
    }

    /// Whether points are to be located on a GPU.
    pub fn uses_gpu(&self) -> bool {
        self.device == Device::Gpu
    }
}
