//! Clustering, and the other window functions, which see all the geometries of a partition at once.

use std::sync::Arc;

use craton_analysis::cluster::{self, Adjacency};
use craton_geometry::{Geometry, GeometryError, Kind, Shape, Wkb, construct, limit};
use craton_index::{Metric, Probes};
use craton_macros::sql_function;
use craton_types::{Edges, GeometryType, geometry_error, query_error};
use datafusion::arrow::array::{Array, ArrayRef, BinaryViewArray, Int32Array};
use datafusion::common::Result;

use super::coverages;
use crate::declare::{ColumnOutput, Geometries, GeometryList, List, ResultType};
use crate::distance::Distance;
use crate::distance_model::{DistanceModel, distance_probes};
use crate::geodetic::GeodeticContext;

impl ColumnOutput for Int32Array {
    const TYPE: ResultType = ResultType::INTEGER;

    fn into_array(self) -> Result<ArrayRef> {
        Ok(Arc::new(self))
    }
}

/// Runs `work` on the geometries that are not NULL, and gives each row its result.
fn for_present<T, Column: FromIterator<Option<T>>>(
    Geometries(column): &Geometries,
    work: impl FnOnce(Vec<Geometry<'_>>) -> craton_geometry::Result<Vec<Option<T>>>,
) -> Result<Column> {
    let present = column.iter().flatten().map(Geometry::parse).collect::<Result<_, _>>();
    let mut results = present.and_then(work).map_err(query_error)?.into_iter();
    Ok((0..column.len()).map(|row| column.is_valid(row).then(|| results.next())??).collect())
}

/// The cluster of each geometry by DBSCAN, in the plane or on the ground as `distance` says.
fn by_distance(
    geometries: BinaryViewArray,
    distance: &Distance<'_>,
    least: usize,
    input: &GeometryType,
) -> craton_geometry::Result<Int32Array> {
    let most = limit::not_negative("the distance", distance.metres())?;
    let metric = match distance {
        Distance::OnGround(_, geodetic) => {
            Metric::Geodetic(GeodeticContext::clone(geodetic).surface())
        }
        _ if input.edges == Edges::Spherical => {
            Metric::Geodetic(GeodeticContext::of(input).map_err(geometry_error)?.surface())
        }
        _ if DistanceModel::in_plane(input).radius_rule.check(most).is_err() => {
            return Err(GeometryError::new(format!(
                "the distance {most} would be in degrees, since the CRS is longitude and latitude\n\
                 help: for metres on the ground, write '{most} m'"
            )));
        }
        _ => Metric::Planar,
    };
    let geometries = distance_probes(Probes::Wkb(geometries), &metric).map_err(geometry_error)?;
    cluster::by_density(&geometries, &Adjacency::Within(metric, most), least)
}

/// The cluster of each geometry, where those that intersect share one.
fn by_intersection(geometries: BinaryViewArray) -> craton_geometry::Result<Int32Array> {
    cluster::by_density(&Probes::Wkb(geometries).into(), &Adjacency::Intersects, 1)
}

fn column_of(list: &GeometryList<'_>) -> BinaryViewArray {
    BinaryViewArray::from_iter_values(list.0.iter().map(|geometry| geometry.bytes()))
}

/// A collection for each cluster, given each geometry's cluster number. It is `None` for no geometries.
fn collected(geometries: &[Geometry<'_>], numbers: &Int32Array) -> Option<List<Wkb>> {
    let mut clusters = vec![Vec::new(); numbers.iter().flatten().max()? as usize + 1];
    for (geometry, number) in geometries.iter().zip(numbers) {
        clusters[number? as usize].push(*geometry);
    }
    let collect = |members: Vec<Geometry<'_>>| {
        construct::collect_as(Kind::GeometryCollection, construct::widest(&members), &members)
    };
    Some(List(clusters.into_iter().map(collect).collect()))
}

/// A collection for each group of a list's geometries that intersect, directly or through others.
#[sql_function(
    names("ST_ClusterIntersecting"),
    example(
        "cardinality(ST_ClusterIntersecting(['LINESTRING(0 0, 2 2)', 'POINT(1 1)', 'POINT(5 5)']))",
        "2"
    )
)]
pub(super) fn st_clusterintersecting(
    geometries: GeometryList<'_>,
) -> craton_geometry::Result<Option<List<Wkb>>> {
    Ok(collected(&geometries.0, &by_intersection(column_of(&geometries))?))
}

/// A collection for each group of a list's geometries that are within `distance`, directly or through others.
#[sql_function(
    names("ST_ClusterWithin"),
    example(
        "ST_ClusterWithin(['POINT(0 0)', 'POINT(5 0)', 'POINT(1 0)'], 1)[1]",
        "GEOMETRYCOLLECTION(POINT(0 0),POINT(1 0))"
    )
)]
pub(super) fn st_clusterwithin(
    geometries: GeometryList<'_>,
    distance: Distance<'_>,
    input: &GeometryType,
) -> craton_geometry::Result<Option<List<Wkb>>> {
    Ok(collected(&geometries.0, &by_distance(column_of(&geometries), &distance, 1, input)?))
}

/// The number of the geometry's cluster, from 0, or NULL if it is in none. A geometry that has
/// `minpoints` geometries within `eps`, itself included, is a core. Cores within that distance
/// share a cluster, and any other geometry joins the first core that it is as near to. For a geography, a bare `eps` is in metres.
#[sql_function(
    names("ST_ClusterDBSCAN"),
    edges = Any,
    window,
    example(
        "array_agg(id ORDER BY x) FROM (SELECT x, ST_ClusterDBSCAN(ST_Point(x, 0), eps := 1, minpoints := 2) OVER (ORDER BY x) AS id FROM unnest([0, 1, 5, 8, 9]) t(x))",
        "[0,0,null,1,1]"
    )
)]
fn st_clusterdbscan(
    geometry: Geometries,
    eps: Distance<'_>,
    minpoints: i64,
    input: &GeometryType,
) -> Result<Int32Array> {
    let least = limit::between("minpoints", minpoints, 0, i32::MAX.into()).map_err(query_error)?;
    by_distance(geometry.0, &eps, least as usize, input).map_err(query_error)
}

/// The number of the geometry's cluster, from 0. Geometries within `distance` share a cluster.
#[sql_function(
    names("ST_ClusterWithinWin"),
    edges = Any,
    window,
    example(
        "count(DISTINCT id) FROM (SELECT ST_ClusterWithinWin(ST_Point(x, 0), 1) OVER () AS id FROM unnest([0, 1, 5]) t(x))",
        "2"
    )
)]
fn st_clusterwithinwin(
    geometry: Geometries,
    distance: Distance<'_>,
    input: &GeometryType,
) -> Result<Int32Array> {
    st_clusterdbscan(geometry, distance, 1, input)
}

/// The number of the geometry's cluster, from 0. Geometries that intersect share a cluster.
#[sql_function(
    names("ST_ClusterIntersectingWin"),
    window,
    example(
        "count(DISTINCT id) FROM (SELECT ST_ClusterIntersectingWin(ST_MakeEnvelope(x, 0, x + 1, 1)) OVER () AS id FROM unnest([0, 1, 5]) t(x))",
        "2"
    )
)]
fn st_clusterintersectingwin(geometry: Geometries) -> Result<Int32Array> {
    by_intersection(geometry.0).map_err(query_error)
}

/// The number of the geometry's cluster by k-means, from 0, or -1 if it is empty. There are `k`
/// clusters, or more if that is needed to keep each within `max_radius` of its centre. A point counts
/// with its Z, and its M is its weight; any other geometry counts as its centroid.
#[sql_function(
    names("ST_ClusterKMeans"),
    window,
    example(
        "array_agg(id ORDER BY x) FROM (SELECT x, ST_ClusterKMeans(ST_Point(x, 0), 2) OVER (ORDER BY x) AS id FROM unnest([0, 1, 8, 9]) t(x))",
        "[0,0,1,1]"
    )
)]
fn st_clusterkmeans(geometry: Geometries, k: i64, max_radius: Option<f64>) -> Result<Int32Array> {
    for_present(&geometry, |all| {
        let count = limit::between("k", k, 1, i32::MAX.into())? as usize;
        let radius = max_radius.map(|radius| limit::positive("max_radius", radius)).transpose()?;
        let clusters = cluster::by_means(&all, count, radius)?;
        Ok(clusters.into_iter().map(|number| Some(number.map_or(-1, u32::cast_signed))).collect())
    })
}

/// Gives each row its member of the collection that `work` makes, if `kept` accepts that member.
fn for_coverage(
    polygons: &Geometries,
    kept: impl Fn(&Geometry<'_>) -> bool,
    work: impl FnOnce(GeometryList<'_>) -> craton_geometry::Result<Option<Wkb>>,
) -> Result<Geometries> {
    let members = for_present(polygons, |all| {
        let Some(collection) = work(GeometryList(all))? else { return Ok(Vec::new()) };
        let Shape::Collection(members) = collection.view()?.shape() else { return Ok(Vec::new()) };
        Ok(members.map(|member| kept(&member).then(|| member.bytes().to_vec())).collect())
    });
    members.map(Geometries)
}

/// The polygon's edges that overlap a neighbour, do not match its vertices, or border a gap narrower
/// than `tolerance`. It is NULL if there are none.
#[sql_function(
    names("ST_CoverageInvalidEdgesWin", "ST_CoverageInvalidEdges"),
    window,
    example(
        "sum(ST_Length(edges)) FROM (SELECT ST_CoverageInvalidEdges(ST_MakeEnvelope(x, 0, x + 1, x + 1)) OVER () AS edges FROM range(2) t(x))",
        "4.0"
    )
)]
fn st_coverageinvalidedgeswin(polygon: Geometries, tolerance: Option<f64>) -> Result<Geometries> {
    let find = |all: GeometryList<'_>| coverages::st_coverageinvalidedges(all, tolerance);
    for_coverage(&polygon, |edges| !edges.is_empty(), find)
}

/// The polygon, simplified together with its neighbours so that no gap or overlap opens.
#[sql_function(
    names("ST_CoverageSimplifyWin", "ST_CoverageSimplify"),
    window,
    example(
        "ST_NPoints(ST_CoverageSimplify(ST_Segmentize(ST_MakeEnvelope(x, 0, x + 1, 1), 0.5), 0.1) OVER ()) FROM range(2) t(x) LIMIT 1",
        "5"
    )
)]
fn st_coveragesimplifywin(
    polygon: Geometries,
    tolerance: Distance<'_>,
    simplify_boundary: Option<bool>,
) -> Result<Geometries> {
    for_coverage(
        &polygon,
        |_| true,
        |all| coverages::st_coveragesimplify(all, tolerance, simplify_boundary).map(Some),
    )
}
