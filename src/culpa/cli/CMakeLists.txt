culpa_layer(cli
  SOURCES arguments.cpp cli.cpp flags.cpp progress.cpp
  PUBLIC culpa_job
  PRIVATE culpa_report $<BUILD_INTERFACE:CLI11::CLI11>)
set_property(SOURCE arguments.cpp PROPERTY COMPILE_DEFINITIONS CULPA_VERSION="${PROJECT_VERSION}")

add_executable(culpa main.cpp)
target_link_libraries(culpa PRIVATE culpa_cli)
culpa_configure(culpa)
set_target_properties(culpa PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS culpa COMPONENT command)
