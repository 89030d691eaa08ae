culpa_layer(report PUBLIC culpa_finding culpa_tensor)
culpa_embed(culpa_report page_assets ${CMAKE_CURRENT_SOURCE_DIR}/page *.css *.js)
