culpa_layer(support
  SOURCES file.cpp hash.cpp machine.cpp parallel.cpp scratch.cpp text.cpp
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE $<BUILD_INTERFACE:xxhash::xxhash>)
