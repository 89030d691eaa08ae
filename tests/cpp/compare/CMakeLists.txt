culpa_test(compare
  SOURCES compare_test.cpp oracle.cpp property_test.cpp
  LIBRARIES culpa_compare hwy::hwy rapidcheck)
