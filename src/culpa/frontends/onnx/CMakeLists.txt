culpa_layer(onnx
  PUBLIC culpa_graph
  PRIVATE culpa_numerics $<BUILD_INTERFACE:protozero::protozero>)
