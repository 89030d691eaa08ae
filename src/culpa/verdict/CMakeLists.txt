culpa_layer(verdict
  SOURCES allowance.cpp judge.cpp mixup.cpp nudge.cpp pattern.cpp
  PUBLIC culpa_compare)
