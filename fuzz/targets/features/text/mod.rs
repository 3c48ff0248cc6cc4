//! The parsing modules of `craton_formats::text`, among stand-ins for those that need DataFusion.

#[path = "../../../../crates/formats/src/error.rs"]
pub mod fault;
pub mod geojson;
#[path = "../../../../crates/formats/src/value.rs"]
pub mod value;

mod columns {
    pub const GEOMETRY: &str = "geometry";
}

mod file {
    pub struct Head<'a> {
        pub format: crate::Format,
        pub text: &'a str,
        pub start: usize,
        pub is_whole_file: bool,
    }
}

mod pieces {
    pub trait Framing {
        type State;
        type Effect;
        const RECORD: Option<&str>;
        fn data_start(&self) -> usize;
        fn effect(&self, text: &[u8]) -> Self::Effect;
        fn apply(effect: Self::Effect, state: Self::State) -> Self::State;
        fn record_starts(&self, text: &[u8], state: Self::State) -> impl Iterator<Item = usize>;
    }

    pub struct Piece {
        pub text: String,
        pub offset: u64,
        pub is_last: bool,
    }
}

/// Knowing a CRS takes PROJ, so here a member's text stands for it.
mod crs_member {
    use super::fault::ParseError;

    pub struct CrsMembers;

    impl CrsMembers {
        pub fn new(_: bool) -> Self {
            Self
        }

        pub fn read_if_new(&mut self, member: &str) -> Result<Option<String>, ParseError> {
            Ok(Some(member.to_owned()))
        }
    }
}
