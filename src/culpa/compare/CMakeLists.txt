culpa_layer(compare
  SOURCES compare.cpp explain.cpp kernel.cpp quick.cpp scalar.cpp summary.cpp
  PUBLIC culpa_tensor
  PRIVATE hwy::hwy)
