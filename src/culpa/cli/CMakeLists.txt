culpa_layer(cli
  PUBLIC culpa_commands
  PRIVATE culpa_report $<BUILD_INTERFACE:CLI11::CLI11>)
target_compile_definitions(culpa_cli PRIVATE CULPA_VERSION="${PROJECT_VERSION}")

add_executable(culpa main.cpp)
target_link_libraries(culpa PRIVATE culpa_cli)
culpa_configure(culpa)
set_target_properties(culpa PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS culpa COMPONENT command)
