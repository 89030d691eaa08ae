culpa_test(graph culpa_graph rapidcheck)
