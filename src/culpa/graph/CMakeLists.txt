culpa_layer(graph PUBLIC culpa_numerics)
