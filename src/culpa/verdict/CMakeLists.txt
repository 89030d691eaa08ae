culpa_layer(verdict
  SOURCES allowance.cpp judge.cpp nudge.cpp
  PUBLIC culpa_compare)
