culpa_test(verdict
  SOURCES explanation_test.cpp verdict_test.cpp
  LIBRARIES culpa_verdict)
