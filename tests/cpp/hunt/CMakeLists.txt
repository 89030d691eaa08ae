culpa_test(hunt culpa_hunt rapidcheck)
target_compile_definitions(hunt_test PRIVATE CULPA_RELEASED="${PROJECT_SOURCE_DIR}/tests/released")
