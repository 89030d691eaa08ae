culpa_layer(golden
  PUBLIC culpa_watch
  PRIVATE ${CMAKE_DL_LIBS})
