culpa_test(report
  SOURCES figures_test.cpp records_test.cpp rendering_test.cpp
  LIBRARIES culpa_report culpa_reproducer)
