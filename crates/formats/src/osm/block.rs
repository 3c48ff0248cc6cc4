//! The objects in one decompressed block: nodes, ways and relations.
//!
//! The numbers of the fields are those of the format's `osmformat.proto`.

use super::rings::Location;
use super::wire::{Damage, Decoded, Deltas, Fields, Varints, signed};

const UNEQUAL_LISTS: Damage = Damage("lists that go together differ in length");

/// The kinds of object, in the order of their codes among a relation's members.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Node,
    Way,
    Relation,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Node, Self::Way, Self::Relation];

    pub fn name(self) -> &'static str {
        ["node", "way", "relation"][self as usize]
    }
}

/// The nodes of a way, as packed lists. Only some files repeat their coordinates here.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct WayNodes<'a> {
    pub ids: &'a [u8],
    pub latitudes: &'a [u8],
    pub longitudes: &'a [u8],
}

/// The members of a relation that have yet to be read.
#[derive(Debug, Clone, Copy)]
pub(super) struct Members<'a> {
    roles: Varints<'a>,
    ids: Deltas<'a>,
    kinds: Varints<'a>,
}

impl Members<'_> {
    /// Takes the next member's kind, its id, and the index of its role among the block's strings.
    pub fn take(&mut self) -> Decoded<Option<(Kind, i64, u64)>> {
        if self.ids.is_empty() {
            let has_ended = self.roles.is_empty() && self.kinds.is_empty();
            return if has_ended { Ok(None) } else { Err(UNEQUAL_LISTS) };
        }
        let kind = Kind::ALL.get(self.kinds.take()? as usize);
        let kind = kind.ok_or(Damage("a relation's member is of no known type"))?;
        Ok(Some((*kind, self.ids.take()?, self.roles.take()?)))
    }
}

/// What an object's geometry is made from.
#[derive(Debug, Clone, Copy)]
pub(super) enum Body<'a> {
    /// The location, unless it is outside the range of longitudes and latitudes.
    Node(Option<Location>),
    Way(WayNodes<'a>),
    Relation(Members<'a>),
}

/// The last edit of an object. Files leave 0 in the place of what they withhold.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Edit {
    pub version: i32,
    pub timestamp: i64,
    pub changeset: i64,
    pub uid: i32,
    /// The index of the user's name among the block's strings.
    pub user: u64,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Object<'a> {
    pub id: i64,
    keys: Varints<'a>,
    /// It is `None` for a dense node, whose keys and values alternate in `keys`.
    values: Option<Varints<'a>>,
    pub body: Body<'a>,
    pub edit: Edit,
}

impl Object<'_> {
    pub fn kind(&self) -> Kind {
        match self.body {
            Body::Node(_) => Kind::Node,
            Body::Way(_) => Kind::Way,
            Body::Relation(_) => Kind::Relation,
        }
    }

    pub fn is_tagged(&self) -> bool {
        !self.keys.is_empty()
    }

    /// Visits the indices of each tag's key and value among the block's strings.
    #[inline]
    pub fn for_each_tag(&self, mut visit: impl FnMut(u64, u64) -> Decoded<()>) -> Decoded<()> {
        let Self { mut keys, mut values, .. } = *self;
        while !keys.is_empty() {
            let key = keys.take()?;
            visit(key, values.as_mut().unwrap_or(&mut keys).take()?)?;
        }
        if values.is_some_and(|values| !values.is_empty()) { Err(UNEQUAL_LISTS) } else { Ok(()) }
    }
}

/// How a block's integers stand for coordinates.
#[derive(Debug, Clone, Copy)]
pub(super) struct Scale {
    granularity: i64,
    /// In nanodegrees, for longitude and then latitude.
    offsets: [i64; 2],
}

impl Scale {
    #[inline(always)]
    pub fn location(&self, longitude: i64, latitude: i64) -> Option<Location> {
        let units = |stored: i64, offset: i64| {
            Some(stored.checked_mul(self.granularity)?.checked_add(offset)? / 100)
        };
        Location::new(units(longitude, self.offsets[0])?, units(latitude, self.offsets[1])?)
    }
}

/// The texts to which a block's tags, roles and users refer by index.
pub(super) struct Strings<'a>(pub Vec<&'a str>);

impl<'a> Strings<'a> {
    #[inline]
    pub fn get(&self, index: u64) -> Decoded<&'a str> {
        self.0.get(index as usize).copied().ok_or(Damage("it refers to a text that it lacks"))
    }
}

pub(super) struct Block<'a> {
    strings: &'a [u8],
    groups: Vec<&'a [u8]>,
    pub scale: Scale,
    /// The unit of the objects' timestamps.
    pub milliseconds: i64,
}

impl<'a> Block<'a> {
    pub fn parse(bytes: &'a [u8]) -> Decoded<Self> {
        let scale = Scale { granularity: 100, offsets: [0, 0] };
        let mut block = Self { strings: &[], groups: Vec::new(), scale, milliseconds: 1000 };
        let mut fields = Fields::of(bytes);
        while let Some((number, value)) = fields.take()? {
            match number {
                1 => value.store_in(&mut block.strings)?,
                2 => block.groups.push(value.bytes()?),
                17 => block.scale.granularity = value.integer()? as i64,
                18 => block.milliseconds = value.integer()? as i64,
                19 => block.scale.offsets[1] = value.integer()? as i64,
                20 => block.scale.offsets[0] = value.integer()? as i64,
                _ => {}
            }
        }
        if block.scale.granularity <= 0 {
            return Err(Damage("the unit of its coordinates is not positive"));
        }
        Ok(block)
    }

    pub fn strings(&self) -> Decoded<Strings<'a>> {
        let mut strings = Vec::new();
        let mut fields = Fields::of(self.strings);
        while let Some((_, value)) = fields.take()? {
            let text = str::from_utf8(value.bytes()?);
            strings.push(text.map_err(|_| Damage("a text is not UTF-8"))?);
        }
        Ok(Strings(strings))
    }

    /// The objects of `kinds`, in their order. Their edits are left empty unless `with_edits`.
    pub fn objects<'b>(&'b self, kinds: &'b [Kind], with_edits: bool) -> Objects<'b> {
        Objects {
            groups: &self.groups,
            group: Fields::default(),
            dense: DenseNodes::default(),
            scale: self.scale,
            kinds,
            with_edits,
        }
    }
}

/// The objects of a block that have yet to be read.
pub(super) struct Objects<'a> {
    groups: &'a [&'a [u8]],
    group: Fields<'a>,
    dense: DenseNodes<'a>,
    scale: Scale,
    kinds: &'a [Kind],
    with_edits: bool,
}

impl<'a> Objects<'a> {
    #[inline(always)]
    pub fn take(&mut self) -> Decoded<Option<Object<'a>>> {
        while self.dense.ids.is_empty() {
            let Some((number, value)) = self.group.take()? else {
                let Some(group) = self.groups.split_off_first() else { return Ok(None) };
                self.group = Fields::of(group);
                continue;
            };
            let kind = match number {
                1 | 2 => Kind::Node,
                3 => Kind::Way,
                4 => Kind::Relation,
                // These are changesets, which are no part of the map.
                5 => continue,
                _ => return Err(Damage("an object is of no known type")),
            };
            if !self.kinds.contains(&kind) {
                continue;
            }
            if number != 2 {
                return self.parse_object(kind, value.bytes()?).map(Some);
            }
            self.dense = DenseNodes::parse(value.bytes()?, self.with_edits)?;
        }
        self.dense.take(&self.scale).map(Some)
    }

    /// Parses a way, a relation, or a node that is stored by itself.
    fn parse_object(&self, kind: Kind, message: &'a [u8]) -> Decoded<Object<'a>> {
        let mut id = None;
        let mut edit = Edit::default();
        let mut coordinates = [None, None];
        let mut tags = [&[][..]; 2];
        let mut lists = [&[][..]; 3];
        let mut fields = Fields::of(message);
        while let Some((number, value)) = fields.take()? {
            match (number as usize, kind) {
                (1, Kind::Node) => id = Some(signed(value.integer()?)),
                (1, _) => id = Some(value.integer()? as i64),
                (number @ (2 | 3), _) => value.store_in(&mut tags[number - 2])?,
                (4, _) if self.with_edits => edit = parse_edit(value.bytes()?)?,
                (number @ (8 | 9), Kind::Node) => {
                    coordinates[number - 8] = Some(signed(value.integer()?));
                }
                (number @ 8..=10, _) => value.store_in(&mut lists[number - 8])?,
                _ => {}
            }
        }
        let body = match (kind, coordinates, lists) {
            (Kind::Node, [Some(latitude), Some(longitude)], _) => {
                Body::Node(self.scale.location(longitude, latitude))
            }
            (Kind::Node, ..) => return Err(Damage("a node has no coordinates")),
            (Kind::Way, _, [ids, latitudes, longitudes]) => {
                Body::Way(WayNodes { ids, latitudes, longitudes })
            }
            (Kind::Relation, _, [roles, ids, kinds]) => Body::Relation(Members {
                roles: Varints(roles),
                ids: Deltas::new(ids),
                kinds: Varints(kinds),
            }),
        };
        let id = id.ok_or(Damage("an object has no id"))?;
        Ok(Object { id, keys: Varints(tags[0]), values: Some(Varints(tags[1])), body, edit })
    }
}

fn parse_edit(message: &[u8]) -> Decoded<Edit> {
    let mut edit = Edit::default();
    let mut fields = Fields::of(message);
    while let Some((number, value)) = fields.take()? {
        match number {
            1 => edit.version = value.integer()? as i32,
            2 => edit.timestamp = value.integer()? as i64,
            3 => edit.changeset = value.integer()? as i64,
            4 => edit.uid = value.integer()? as i32,
            5 => edit.user = value.integer()?,
            _ => {}
        }
    }
    Ok(edit)
}

/// Nodes that are stored as columns. The lists of tags and edits may be left out.
#[derive(Default)]
struct DenseNodes<'a> {
    ids: Deltas<'a>,
    latitudes: Deltas<'a>,
    longitudes: Deltas<'a>,
    /// Keys and values in turn, with a 0 after each node's.
    tags: Option<Varints<'a>>,
    /// The versions, and then the timestamps, changesets, user ids and user names.
    edits: Option<(Varints<'a>, [Deltas<'a>; 4])>,
}

/// The packed lists in the fields of `message` that have these `numbers`.
fn lists<const N: usize>(message: &[u8], numbers: [u64; N]) -> Decoded<[&[u8]; N]> {
    let mut lists = [&[][..]; N];
    let mut fields = Fields::of(message);
    while let Some((number, value)) = fields.take()? {
        if let Some(index) = numbers.iter().position(|wanted| *wanted == number) {
            value.store_in(&mut lists[index])?;
        }
    }
    Ok(lists)
}

impl<'a> DenseNodes<'a> {
    fn parse(message: &'a [u8], with_edits: bool) -> Decoded<Self> {
        let [ids, edits, latitudes, longitudes, tags] = lists(message, [1, 5, 8, 9, 10])?;
        if ids.is_empty() != latitudes.is_empty() {
            return Err(UNEQUAL_LISTS);
        }
        let [versions, others @ ..] = lists(edits, [1, 2, 3, 4, 5])?;
        Ok(Self {
            ids: Deltas::new(ids),
            latitudes: Deltas::new(latitudes),
            longitudes: Deltas::new(longitudes),
            tags: (!tags.is_empty()).then_some(Varints(tags)),
            edits: with_edits.then(|| (Varints(versions), others.map(Deltas::new))),
        })
    }

    #[inline(always)]
    fn take(&mut self, scale: &Scale) -> Decoded<Object<'a>> {
        let id = self.ids.take()?;
        let body = Body::Node(scale.location(self.longitudes.take()?, self.latitudes.take()?));
        let mut keys = Varints::default();
        if let Some(tags) = &mut self.tags {
            let start = tags.0;
            while tags.take()? != 0 {
                tags.take()?;
                keys = Varints(&start[..start.len() - tags.0.len()]);
            }
        }
        let edit = match &mut self.edits {
            Some((versions, others)) => Self::take_edit(versions, others)?,
            None => Edit::default(),
        };
        if self.ids.is_empty() && self.has_more_than_ids() {
            return Err(UNEQUAL_LISTS);
        }
        Ok(Object { id, keys, values: None, body, edit })
    }

    fn has_more_than_ids(&self) -> bool {
        let has_tags = self.tags.is_some_and(|tags| !tags.is_empty());
        has_tags || !self.latitudes.is_empty() || !self.longitudes.is_empty()
    }

    fn take_edit(versions: &mut Varints<'_>, others: &mut [Deltas<'_>; 4]) -> Decoded<Edit> {
        let take = |list: &mut Deltas<'_>| if list.is_empty() { Ok(0) } else { list.take() };
        let [timestamps, changesets, uids, users] = others;
        Ok(Edit {
            version: if versions.is_empty() { 0 } else { versions.take()? as i32 },
            timestamp: take(timestamps)?,
            changeset: take(changesets)?,
            uid: take(uids)? as i32,
            user: take(users)? as u64,
        })
    }
}
