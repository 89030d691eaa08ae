culpa_test(backend
  SOURCES spec_test.cpp
  LIBRARIES culpa_backend rapidcheck)
