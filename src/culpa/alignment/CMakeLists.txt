culpa_layer(alignment PUBLIC culpa_hunt PRIVATE culpa_files)
