culpa_layer(diff
  SOURCES diff.cpp
  PUBLIC culpa_files culpa_hunt)
