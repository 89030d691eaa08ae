culpa_layer(report
  SOURCES
    advice.cpp html.cpp html_parts.cpp junit.cpp markup.cpp phrases.cpp picture_figures.cpp plot.cpp
    screen.cpp sketch_figure.cpp table.cpp terminal.cpp trend_figures.cpp
  PUBLIC culpa_finding)
culpa_embed(culpa_report page_assets ${CMAKE_CURRENT_SOURCE_DIR}/page *.css *.js)
