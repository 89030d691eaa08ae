culpa_layer(hunt PUBLIC culpa_reduce culpa_reproducer)
target_compile_definitions(culpa_hunt PRIVATE CULPA_VERSION="${PROJECT_VERSION}")
