culpa_layer(diff PUBLIC culpa_files culpa_hunt)
