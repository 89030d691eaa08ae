culpa_test(backend culpa_backend nlohmann_json::nlohmann_json rapidcheck)
