culpa_test(verdict
  SOURCES verdict_test.cpp
  LIBRARIES culpa_verdict)
