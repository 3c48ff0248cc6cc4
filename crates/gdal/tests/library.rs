//! The promises that this crate makes of itself. What is read and written is tested through SQL.

use std::ops::Range;
use std::sync::{Arc, Once};

use craton_gdal::{Error, FileSystem, Gdal, OpenMode, SpatialRef, VirtualFile};

/// Ten bytes, which misbehave as the file's name says.
struct Named(String);

impl VirtualFile for Named {
    fn size(&self) -> u64 {
        assert_ne!(self.0, "size-panics");
        10
    }

    fn read(&self, range: Range<u64>) -> Result<Vec<u8>, String> {
        match self.0.as_str() {
            "read-panics" => panic!("on purpose"),
            "read-fails" => Err("the server hung up".to_owned()),
            _ => Ok((range.start..range.end.min(10)).map(|at| at as u8).collect()),
        }
    }
}

fn gdal() -> &'static Gdal {
    static INSTALLED: Once = Once::new();
    let gdal = Gdal::for_rasters().unwrap();
    INSTALLED.call_once(|| {
        let find = |name: &str| {
            assert_ne!(name, "find-panics");
            Ok(Some(Arc::new(Named(name.to_owned())) as Arc<dyn VirtualFile>))
        };
        let prefix = c"/vsitest/";
        gdal.install(FileSystem { prefix, find, read_bytes: 4096, cache_bytes: 8192 }).unwrap();
    });
    gdal
}

fn read(name: &str) -> Result<Vec<u8>, Error> {
    let mut all = Vec::new();
    gdal().read_file(&format!("/vsitest/{name}"), |block| all.extend(block)).map(|()| all)
}

#[test]
fn a_panic_in_a_file_system_is_an_error() {
    assert_eq!(read("sound").unwrap(), [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]);
    assert_eq!(read("read-fails"), Err(Error::Failed("the server hung up".to_owned())));
    for name in ["find-panics", "size-panics", "read-panics"] {
        assert_eq!(read(name), Err(Error::Failed("a read did not finish".to_owned())), "{name}");
    }
}

#[test]
fn a_nested_log_neither_takes_nor_adds_to_the_outer_one() {
    let fail = |name: &str| {
        let path = format!("/vsitest/{name}");
        assert!(gdal().open(path.as_ref(), OpenMode::Raster, Some(&["GTiff"]), &[]).is_none());
    };
    let outer = gdal().log();
    fail("read-fails");
    {
        let inner = gdal().log();
        assert_eq!(inner.failure(), None);
        fail("read-panics");
    }
    assert_eq!(outer.failure().as_deref(), Some("the server hung up"));
    assert!(SpatialRef::from_code("EPSG", "1").is_err());
    assert_eq!(outer.failure(), None);
}

#[test]
fn a_missing_driver_is_named() {
    gdal().require_any_driver(&["NoSuchFormat", "GTiff"]).unwrap();
    let Err(Error::Unavailable(message)) = gdal().require_any_driver(&["NoSuchFormat"]) else {
        panic!("the driver was found")
    };
    assert!(message.contains("NoSuchFormat driver") && message.contains("\nhelp: "), "{message}");
}
