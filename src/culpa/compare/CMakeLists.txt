culpa_layer(compare
  PUBLIC culpa_tensor
  PRIVATE hwy::hwy)
# Highway includes this file once for each instruction set.
set_source_files_properties(kernel.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
