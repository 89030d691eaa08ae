culpa_layer(support
  SOURCES file.cpp
  PUBLIC fmt::fmt Threads::Threads)
