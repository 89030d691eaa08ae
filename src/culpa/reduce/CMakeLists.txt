culpa_layer(reduce PUBLIC culpa_graph culpa_numerics)
