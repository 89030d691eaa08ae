culpa_test(graph
  SOURCES graph_test.cpp
  LIBRARIES culpa_graph rapidcheck)
