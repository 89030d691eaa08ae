culpa_test(report culpa_report culpa_reproducer)
target_compile_definitions(report_test PRIVATE SNAPSHOTS="${CMAKE_CURRENT_SOURCE_DIR}/snapshots")
