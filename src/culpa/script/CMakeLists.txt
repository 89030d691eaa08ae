culpa_layer(script PUBLIC culpa_hunt culpa_watch PRIVATE nlohmann_json::nlohmann_json)
