culpa_layer(report
  SOURCES terminal.cpp
  PUBLIC culpa_finding)
