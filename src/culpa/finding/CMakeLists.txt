culpa_layer(finding PUBLIC culpa_support nlohmann_json::nlohmann_json)
