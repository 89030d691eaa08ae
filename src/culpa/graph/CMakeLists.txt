culpa_layer(graph
  SOURCES cut.cpp graph.cpp neighbourhood.cpp repeats.cpp tensor_file.cpp
  PUBLIC culpa_tensor)
