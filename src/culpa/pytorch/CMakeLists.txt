culpa_layer(pytorch
  SOURCES aliasing.cpp model.cpp writer.cpp
  PUBLIC culpa_graph
  PRIVATE culpa_verdict)
