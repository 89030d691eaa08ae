culpa_layer(backend
  PUBLIC culpa_graph
  PRIVATE nlohmann_json::nlohmann_json)
culpa_embed(culpa_backend worker_sources ${PROJECT_SOURCE_DIR}/python/culpa
  _observe/*.py _reproducer/*.py _script/*.py _worker/*.py backends/*.py)
