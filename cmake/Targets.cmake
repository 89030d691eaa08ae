# Applies the project's language level and warnings to one of its own targets.
function(culpa_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
  set_target_properties(${target} PROPERTIES
    CXX_EXTENSIONS OFF CXX_SCAN_FOR_MODULES OFF CXX_VISIBILITY_PRESET hidden
    UNITY_BUILD ${CULPA_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0)
  # GCC 12 reports overlaps that do not exist in std::string's operator+.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    target_compile_options(${target} PRIVATE -Wno-restrict)
  endif()
endfunction()

# One layer of the library, from the sources under its folder. Layers are separate targets so that
# each links only those below it.
function(culpa_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "PUBLIC;PRIVATE")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(culpa_${name} STATIC ${sources})
  target_include_directories(culpa_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
  target_link_libraries(culpa_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  culpa_configure(culpa_${name})
  set_property(GLOBAL APPEND PROPERTY culpa_layers culpa_${name})
endfunction()

# The GoogleTest program of one layer, from the sources in its folder and the libraries given.
function(culpa_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${sources})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests/cpp)
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  culpa_configure(${name}_test)
  add_test(NAME ${name} COMMAND ${name}_test)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT RC_PARAMS=seed=1)
endfunction()

add_custom_target(culpa_embedded)

# Makes the text files under `root` that match the patterns available to `target` as "<name>.inc".
function(culpa_embed target name root)
  list(TRANSFORM ARGN PREPEND ${root}/)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${root} ${ARGN})
  list(TRANSFORM files PREPEND ${root}/ OUTPUT_VARIABLE paths)
  set(script ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${name}.inc)
  add_custom_command(OUTPUT ${output} DEPENDS ${paths} ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DROOT=${root} "-DFILES=${files}" -DOUTPUT=${output} -P ${script})
  add_custom_target(culpa_${name} DEPENDS ${output})
  add_dependencies(culpa_embedded culpa_${name})
  add_dependencies(${target} culpa_${name})
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()
