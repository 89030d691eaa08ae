# Installed copies come first. What is missing is fetched at a pinned release.
include(FetchContent)

function(culpa_fetch name repository tag)
  FetchContent_Declare(${name}
    GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag} GIT_SHALLOW ON SYSTEM
    ${ARGN})
endfunction()

# For header-only libraries that install no CMake package.
function(culpa_find_headers name header repository tag folder)
  find_path(${name}_INCLUDE_DIR ${header})
  set(directory ${${name}_INCLUDE_DIR})
  if(NOT directory)
    culpa_fetch(${name} ${repository} ${tag} SOURCE_SUBDIR headers-only)
    FetchContent_MakeAvailable(${name})
    set(directory ${${name}_SOURCE_DIR}/${folder})
  endif()
  add_library(${name}::${name} INTERFACE IMPORTED)
  target_include_directories(${name}::${name} INTERFACE ${directory})
endfunction()

find_package(Threads REQUIRED)

foreach(extra HWY_ENABLE_CONTRIB HWY_ENABLE_EXAMPLES HWY_ENABLE_TESTS
              BUILD_DOC BUILD_EXAMPLES BUILD_REGRESS BUILD_TOOLS BENCHMARK_ENABLE_TESTING)
  set(${extra} OFF)
endforeach()
# The installed layers are static, so what they link is installed with them if it was fetched.
foreach(switch FMT_INSTALL JSON_Install HWY_ENABLE_INSTALL)
  set(${switch} ${PROJECT_IS_TOP_LEVEL})
endforeach()
# Or their option() and set(CACHE) would override the settings above.
set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
set(CMAKE_POLICY_DEFAULT_CMP0126 NEW)

culpa_fetch(fmt fmtlib/fmt 10.2.1 FIND_PACKAGE_ARGS 9)
culpa_fetch(nlohmann_json nlohmann/json v3.11.3 FIND_PACKAGE_ARGS 3.11)
culpa_fetch(CLI11 CLIUtils/CLI11 v2.4.2 FIND_PACKAGE_ARGS 2.1)
culpa_fetch(hwy google/highway 1.0.7 FIND_PACKAGE_ARGS)
FetchContent_MakeAvailable(fmt nlohmann_json CLI11 hwy)
if(NOT TARGET hwy::hwy)
  add_library(hwy::hwy ALIAS hwy)
endif()

culpa_find_headers(flatbuffers flatbuffers/flatbuffers.h google/flatbuffers v2.0.8 include)
culpa_find_headers(protozero protozero/pbf_reader.hpp mapbox/protozero v1.7.1 include)
culpa_find_headers(rapidjson rapidjson/reader.h Tencent/rapidjson v1.1.0 include)
culpa_find_headers(xxhash xxhash.h Cyan4973/xxHash v0.8.2 .)

include(${CMAKE_CURRENT_LIST_DIR}/Libzip.cmake)
if(NOT TARGET libzip::zip)
  set(BUILD_SHARED_LIBS OFF)
  culpa_fetch(libzip nih-at/libzip v1.10.1)
  FetchContent_MakeAvailable(libzip)
endif()

if(CULPA_BUILD_TESTS)
  culpa_fetch(GTest google/googletest v1.14.0 FIND_PACKAGE_ARGS)
  culpa_fetch(rapidcheck emil-e/rapidcheck ff6af6fc683159deb51c543b065eba14dfcf329b
    GIT_SHALLOW OFF FIND_PACKAGE_ARGS)
  FetchContent_MakeAvailable(GTest rapidcheck)
endif()

if(CULPA_BUILD_BENCH)
  culpa_fetch(benchmark google/benchmark v1.8.3 FIND_PACKAGE_ARGS)
  FetchContent_MakeAvailable(benchmark)
endif()
