culpa_test(support
  SOURCES support_test.cpp
  LIBRARIES culpa_support)
