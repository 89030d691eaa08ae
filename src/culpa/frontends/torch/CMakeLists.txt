culpa_layer(torch
  PUBLIC culpa_graph
  PRIVATE culpa_numerics)
