// Locates each point in a flat cell index, whose tables `craton_index::FlatCells` describes.
//
// Positions are in units. Rounding to units keeps order and moves a position by less than one, so
// a strict comparison holds for the doubles too, and an equality proves nothing. Whatever is not
// proved is DOUBTFUL, which includes every point on a boundary.

struct Points {
    count: u32,
    // How many words the lists may take.
    list_room: u32,
    units: array<vec2<u32>>,
}

struct Answers {
    // How many words the lists would take if all had room.
    list_words: atomic<u32>,
    // A result for each point, and then the lists.
    words: array<u32>,
}

@group(0) @binding(0) var<storage, read> codes: array<u32>;
@group(0) @binding(1) var<storage, read> nodes: array<vec2<u32>>;
@group(0) @binding(2) var<storage, read> pieces: array<vec4<u32>>;
@group(0) @binding(3) var<storage, read> vertices: array<vec2<i32>>;
@group(0) @binding(4) var<storage, read> points: Points;
@group(0) @binding(5) var<storage, read_write> answers: Answers;

const OUTSIDE_X = 0xffffffffu;
const NOT_A_POINT_X = 0xfffffffeu;

// Codes and results are a tag and an index. A cell that is outside or inside is its own result.
const INDEX = 0x3fffffffu;
const EMPTY_ENVELOPE = 0u;
const INSIDE = 0x40000000u;
const LEAF = 0x80000000u;
const GRID = 0xc0000000u;
// The index is of a word that holds a number of rows, which follow it.
const LISTED = 0x80000000u;
const DOUBTFUL = 0xc0000000u;

// A piece's flags, where they lie in its last word.
const FLIPS = 0x100u;
const OPEN_START = 0x200u;
const OPEN_END = 0x400u;
const ENDS_POLYGON = 0x800u;
const ENDS_ROW = 0x1000u;

// What a piece adds to the crossings of a ray towards +x: this, or their parity.
const UNSURE = 2u;

fn has(piece: vec4<u32>, flag: u32) -> bool {
    return (piece.w & flag) != 0u;
}

fn bytes_of(word: u32) -> vec4<u32> {
    return (vec4(word) >> vec4(0u, 8u, 16u, 24u)) & vec4(255u);
}

// From the piece's approximation, for a point at `spot` in 256ths of the cell.
fn crossings_by_approximation(piece: vec4<u32>, spot: vec2<u32>) -> u32 {
    let bounds = bytes_of(piece.z);
    let heights = bytes_of(piece.w).zw;
    if (all(spot >= bounds.xy) && all(spot <= bounds.zw)) || any(heights == spot.yy) {
        return UNSURE;
    }
    let is_to_the_right = spot.x < bounds.x;
    let start = heights.x > spot.y && has(piece, OPEN_START) != is_to_the_right;
    let end = heights.y > spot.y && has(piece, OPEN_END) != is_to_the_right;
    return u32(start != end);
}

// For an edge with one end above the ray and one below, both taken from the ray's start.
fn crossings_of_edge(a: vec2<i32>, b: vec2<i32>) -> u32 {
    if min(a.x, b.x) > 0 || max(a.x, b.x) < 0 {
        return u32(a.x > 0);
    }
    let ends = vec4<f32>(vec4(a, b));
    let terms = ends.xy * ends.wz;
    let area = terms.x - terms.y;
    // Each ordinate is off by under two units, and the area is four roundings of 2^-23 from exact.
    // The bound is twice what those allow, so it holds in whatever way a driver rounds or fuses.
    let bound = dot(abs(ends), vec4(4.0)) + 16.0 + (abs(terms.x) + abs(terms.y)) / 1048576.0;
    return select(UNSURE, u32((area > 0.0) == (b.y > 0)), abs(area) > bound);
}

fn crossings_by_edges(piece: vec4<u32>, position: vec2<i32>) -> u32 {
    var a = vertices[piece.y] - position;
    var parity = u32(has(piece, OPEN_START) && a.y > 0);
    var met = select(0u, UNSURE, a.y == 0);
    let end = piece.y + (piece.w & 255u);
    for (var vertex = piece.y + 1u; vertex < end; vertex++) {
        let b = vertices[vertex] - position;
        met |= select(0u, UNSURE, b.y == 0);
        if (a.y > 0) != (b.y > 0) {
            let crossings = crossings_of_edge(a, b);
            parity ^= crossings;
            met |= crossings;
        }
        a = b;
    }
    return select(parity ^ u32(has(piece, OPEN_END) && a.y > 0), UNSURE, met >= UNSURE);
}

struct Found {
    is_sure: bool,
    rows: u32,
    last_row: u32,
}

// Finds the rows of a leaf that hold the point. They are written from word `list`, unless it is 0.
fn scan(leaf: vec2<u32>, units: vec2<u32>, list: u32) -> Found {
    let shift = leaf.y & 255u;
    let spot = (units & vec2((1u << shift) - 1u)) >> vec2(max(shift, 8u) - 8u);
    let end = leaf.x + (leaf.y >> 8u);
    var found = Found(end > leaf.x, 0u, 0u);
    var parity = 0u;
    var is_in_row = false;
    for (var index = leaf.x; index < end && found.is_sure; index++) {
        let piece = pieces[index];
        parity ^= u32(has(piece, FLIPS));
        if (piece.w & 255u) != 0u {
            var crossings = crossings_by_approximation(piece, spot);
            if crossings == UNSURE {
                crossings = crossings_by_edges(piece, vec2<i32>(units));
            }
            found.is_sure = crossings != UNSURE;
            parity ^= crossings;
        }
        if has(piece, ENDS_POLYGON) {
            is_in_row = is_in_row || parity == 1u;
            parity = 0u;
        }
        if has(piece, ENDS_ROW) && is_in_row {
            if list != 0u {
                answers.words[list + found.rows] = piece.x;
            }
            found.rows++;
            found.last_row = piece.x;
            is_in_row = false;
        }
    }
    return found;
}

// Whether an edge of a leaf may meet the box of `margin` round a point. The box must lie within the leaf.
fn is_near_edge(leaf: vec2<u32>, units: vec2<u32>, margin: vec2<u32>) -> bool {
    let shift = leaf.y & 255u;
    let in_cell = units & vec2((1u << shift) - 1u);
    let low = (in_cell - margin) >> vec2(max(shift, 8u) - 8u);
    let high = (in_cell + margin) >> vec2(max(shift, 8u) - 8u);
    for (var index = leaf.x; index < leaf.x + (leaf.y >> 8u); index++) {
        let piece = pieces[index];
        let bounds = bytes_of(piece.z);
        if any(high < bounds.xy) || any(low > bounds.zw) {
            continue;
        }
        for (var vertex = piece.y + 1u; vertex < piece.y + (piece.w & 255u); vertex++) {
            let a = vertices[vertex - 1u] - vec2<i32>(units);
            let b = vertices[vertex] - vec2<i32>(units);
            if any(min(a, b) > vec2<i32>(margin)) || any(max(a, b) < -vec2<i32>(margin)) {
                continue;
            }
            let terms = vec2<f32>(a) * vec2<f32>(b.yx);
            let within = dot(abs(vec2<f32>(b - a)), vec2<f32>(margin.yx));
            if abs(terms.x - terms.y) <= 1.001 * within + (abs(terms.x) + abs(terms.y)) / 1048576.0 {
                return true;
            }
        }
    }
    return false;
}

fn verdict_for(units: vec2<u32>) -> u32 {
    if units.x >= NOT_A_POINT_X {
        return select(DOUBTFUL, EMPTY_ENVELOPE, units.x == OUTSIDE_X);
    }
    var code = GRID;
    var last_unit = 0u;
    while code >= GRID {
        let grid = nodes[code & INDEX];
        let bits = grid.y >> 8u;
        last_unit = (1u << (grid.y & 255u)) - 1u;
        let cell = (units >> vec2(grid.y & 255u)) & vec2((1u << bits) - 1u);
        code = codes[grid.x + ((cell.y << bits) | cell.x)];
    }
    // On the sphere, an arc may be anywhere within a margin of its edge, which may lie in the next cell.
    let margin = vec2<u32>(vertices[0]);
    if margin.x != 0u {
        let in_cell = units & vec2(last_unit);
        if any(in_cell < margin) || any(in_cell + margin > vec2(last_unit)) {
            return DOUBTFUL;
        }
        if code >= LEAF && is_near_edge(nodes[code & INDEX], units, margin) {
            return DOUBTFUL;
        }
    }
    if code < LEAF {
        return code;
    }
    let leaf = nodes[code & INDEX];
    let found = scan(leaf, units, 0u);
    if !found.is_sure {
        return DOUBTFUL;
    }
    if found.rows < 2u {
        return select(EMPTY_ENVELOPE, INSIDE | found.last_row, found.rows == 1u);
    }
    // Only a point where polygons overlap pays for an atomic and a second scan.
    let taken = atomicAdd(&answers.list_words, found.rows + 1u);
    if taken + found.rows >= points.list_room {
        return DOUBTFUL;
    }
    let list = points.count + taken;
    answers.words[list] = scan(leaf, units, list + 1u).rows;
    return LISTED | list;
}

@compute @workgroup_size(128)
fn locate(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < points.count {
        answers.words[id.x] = verdict_for(points.units[id.x]);
    }
}
