culpa_layer(onnx
  SOURCES
    bodies.cpp import.cpp index_bounds.cpp messages.cpp model.cpp ops.cpp rewrite.cpp scopes.cpp
    splice_writer.cpp tensor_proto.cpp writer.cpp
  PUBLIC culpa_graph
  PRIVATE culpa_verdict $<BUILD_INTERFACE:protozero::protozero>)
