culpa_test(golden
  SOURCES golden_test.cpp
  LIBRARIES culpa_golden)
