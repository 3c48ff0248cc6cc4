//! Points in polygons on a GPU.
