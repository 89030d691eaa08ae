culpa_layer(finding
  SOURCES finding.cpp json.cpp known.cpp wording.cpp
  PUBLIC culpa_support nlohmann_json::nlohmann_json)
