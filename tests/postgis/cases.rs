//! The calls to compare, made from PostGIS's own catalogue of every function that Craton has too.

use craton::arrow::array::AsArray;
use craton_functions::Function;
use craton_types::Edges;

use super::inputs::{self, Input};
use super::server::Server;
use crate::calls::{self, parameter_types};

/// One of PostGIS's forms of a function, with or without its optional arguments.
pub struct Form {
    pub name: String,
    /// PostgreSQL's letter: `f` for a function, `a` for an aggregate and `w` for a window.
    pub kind: String,
    pub returns: String,
    pub types: Vec<String>,
}

/// One call.
pub struct Case {
    pub arguments: Vec<Input>,
    /// A query that gives its result in the column `result`.
    pub sql: String,
}

impl Case {
    /// The words that describe any of its arguments.
    pub fn tags(&self) -> Vec<&'static str> {
        self.arguments.iter().flat_map(|argument| argument.tags.iter().copied()).collect()
    }

    /// The words that describe its first two arguments together.
    pub fn pair_tags(&self) -> Vec<&'static str> {
        let [a, b, ..] = &self.arguments[..] else { return Vec::new() };
        if ![a, b].iter().all(|input| input.tags.contains(&"geometry")) {
            return Vec::new();
        }
        let differ_in = |tag: &&str| a.tags.contains(tag) != b.tags.contains(tag);
        let meet = calls::call("st_intersects", &[a.value.clone(), b.value.clone()])
            .is_ok_and(|result| result.as_boolean().true_count() > 0);
        let traits = [
            ("mixed", ["Z", "M"].iter().any(differ_in)),
            ("intersecting", meet),
            ("identical", a.sql == b.sql),
        ];
        traits.iter().filter(|(_, holds)| *holds).map(|(tag, _)| *tag).collect()
    }
}

/// The forms that PostGIS has for `names`, but for those that return a type that Craton lacks.
pub fn forms(server: &Server, names: &[String]) -> Vec<Form> {
    let rows = server.run(&format!(
        "SELECT DISTINCT proname, prokind, prorettype::regtype,
                array_to_string((proargtypes::regtype[])[0:count - 1], ',')
         FROM pg_proc JOIN pg_depend ON objid = pg_proc.oid AND deptype = 'e',
              generate_series(pronargs - pronargdefaults, pronargs::int) AS count
         WHERE proname = ANY ('{{{}}}') AND (prokind = 'a' OR prorettype::regtype::text !~ '^box')
         ORDER BY 1, 4, 2;",
        names.join(",")
    ));
    let form = |row: &String| {
        let [name, kind, returns, types] = row.split('|').collect::<Vec<_>>()[..] else {
            panic!("{row}")
        };
        let types = types.split(',').map(str::to_owned).collect();
        Form { name: name.to_owned(), kind: kind.to_owned(), returns: returns.to_owned(), types }
    };
    rows.iter().map(form).collect()
}

/// The values of one parameter.
enum Values {
    /// Each is tried with each of the next such parameter's.
    Shapes(Vec<Input>),
    /// These go in step with the other such parameters'.
    Settings(Vec<Input>),
}

impl Form {
    pub fn signature(&self) -> String {
        format!("{}({})", self.name, self.types.join(", "))
    }

    fn takes_crs_at(&self, index: usize) -> bool {
        let mut forms = Function::all()
            .filter(|form| form.names.iter().any(|name| name.eq_ignore_ascii_case(&self.name)));
        forms.any(|form| parameter_types(form).get(index).is_some_and(|of_type| of_type == "crs"))
    }

    /// It is `None` for a type that Craton does not have, such as a row.
    fn values(&self, index: usize) -> Option<Values> {
        let of_type = self.types[index].as_str();
        let is_crs = self.takes_crs_at(index);
        let nth = self.types[..index].iter().filter(|earlier| *earlier == of_type).count();
        Some(match of_type {
            "geometry" if self.kind != "f" => Values::Shapes(inputs::groups()),
            "geometry[]" => Values::Shapes(inputs::groups()),
            "geometry" | "box2d" | "box3d" => Values::Shapes(inputs::shapes(Edges::Planar)),
            "geography" => Values::Shapes(inputs::shapes(Edges::Spherical)),
            "bytea" if self.name == "st_geomfromtwkb" => Values::Shapes(inputs::twkb()),
            "bytea" => Values::Shapes(inputs::encoded(true)),
            "text" | "spheroid" => inputs::words(&self.name, index, of_type, is_crs)
                .map_or_else(|| Values::Shapes(inputs::encoded(false)), Values::Settings),
            // The first number beside a geography is in metres.
            "double precision" if nth == 0 && self.types[0] == "geography" => {
                Values::Settings(inputs::doubles(nth, 1e5))
            }
            // No vertex lies on the lines of these grids, where PostGIS's rounded boxes add cells.
            "double precision" if self.returns == "record" => {
                Values::Settings(inputs::doubles(nth, 5.0137))
            }
            "double precision" => Values::Settings(inputs::doubles(nth, 1.0)),
            "integer" => Values::Settings(inputs::integers(nth, is_crs)),
            "boolean" => Values::Settings(inputs::booleans()),
            _ => return None,
        })
    }

    /// Every shape with every setting, or where there are two shapes, every pair with one setting.
    pub fn cases(&self) -> Vec<Case> {
        let Some(mut values) =
            (0..self.types.len()).map(|index| self.values(index)).collect::<Option<Vec<_>>>()
        else {
            return Vec::new();
        };
        let is_shapes = |values: &&mut Values| matches!(values, Values::Shapes(_));
        let mut shapes: Vec<_> = values.iter_mut().filter(is_shapes).collect();
        if let [Values::Shapes(only)] = &mut shapes[..]
            && self.kind == "f"
            && self.types[0] == "geometry"
            && !self.types.contains(&"geometry[]".to_owned())
        {
            only.push(inputs::unreferenced());
        }
        let mut shape_counts = Vec::new();
        let mut setting_count = 1;
        for values in &values {
            match values {
                Values::Shapes(shapes) => shape_counts.push(shapes.len()),
                Values::Settings(settings) => setting_count = settings.len().max(setting_count),
            }
        }
        let first_count = shape_counts.first().copied().unwrap_or(1);
        let second_count = shape_counts.get(1).copied().unwrap_or(setting_count);
        let pairs =
            (0..first_count).flat_map(|first| (0..second_count).map(move |second| (first, second)));
        let case = |(first, second): (usize, usize)| {
            let mut picks = [first, second].into_iter();
            let argument = |values: &Values| match values {
                Values::Shapes(shapes) => {
                    shapes[picks.next().unwrap_or(first + second) % shapes.len()].clone()
                }
                Values::Settings(settings) => {
                    settings[(first + second) % setting_count % settings.len()].clone()
                }
            };
            let arguments: Vec<_> = values.iter().map(argument).collect();
            Case { sql: self.query(&arguments), arguments }
        };
        pairs.map(case).collect()
    }

    /// An aggregate or a window gets the members of its first argument as rows.
    fn query(&self, arguments: &[Input]) -> String {
        let mut sql: Vec<_> = arguments.iter().map(|argument| argument.sql.as_str()).collect();
        if self.kind == "f" {
            let call = format!("{}({})", self.name, sql.join(", "));
            return match self.name.as_str() {
                // PostGIS leaves this ring open by a rounding error, and such WKB is refused.
                "st_minimumboundingcircle" => {
                    format!("SELECT ST_SnapToGrid({call}, 1e-11) AS result")
                }
                _ => format!("SELECT {call} AS result"),
            };
        }
        let list = std::mem::replace(&mut sql[0], "g");
        if self.returns == "box3d" {
            // As a geometry, PostGIS's box is a solid, which Craton cannot read.
            return format!(
                "SELECT ST_BoundingDiagonal({}(g)::geometry, true) AS result FROM (SELECT unnest({list}) AS g) AS t",
                self.name
            );
        }
        let suffix = match (self.kind.as_str(), self.returns.as_str()) {
            ("w", _) => " OVER ()",
            (_, "box2d") => "::geometry",
            _ => "",
        };
        format!(
            "SELECT {}({}){suffix} AS result FROM (SELECT unnest({list}) AS g) AS t",
            self.name,
            sql.join(", ")
        )
    }
}
