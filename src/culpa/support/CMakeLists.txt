culpa_layer(support
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE $<BUILD_INTERFACE:xxhash::xxhash>)
