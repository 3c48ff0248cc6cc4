# GEOS as the `geos-src` crate builds it, but with precompiled headers. `scripts/build-geos` runs this.
cmake_minimum_required(VERSION 3.16)
project(CratonGeos LANGUAGES C CXX)

set(CMAKE_BUILD_TYPE Release)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(BUILD_SHARED_LIBS OFF CACHE BOOL "")
set(BUILD_TESTING OFF CACHE BOOL "")
add_compile_options(-ffunction-sections -fdata-sections)
add_subdirectory(${GEOS_SOURCE} geos EXCLUDE_FROM_ALL)

# Most of GEOS's files are short, and each would spend longer parsing these headers than on its own code.
target_precompile_headers(geos PRIVATE
  <algorithm> <array> <cmath> <deque> <functional> <iostream> <map> <memory> <queue> <set> <sstream>
  <string> <unordered_map> <unordered_set> <vector>)
