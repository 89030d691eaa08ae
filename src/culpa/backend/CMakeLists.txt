culpa_layer(backend
  SOURCES
    catalog.cpp channel.cpp child_channel.cpp process.cpp sources.cpp spec.cpp transfer.cpp
    worker.cpp workers.cpp
  PUBLIC culpa_graph
  PRIVATE nlohmann_json::nlohmann_json)
culpa_embed(culpa_backend worker_sources ${PROJECT_SOURCE_DIR}/python/culpa/_worker *.py)
