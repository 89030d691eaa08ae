culpa_layer(tflite
  PUBLIC culpa_graph
  PRIVATE culpa_numerics $<BUILD_INTERFACE:flatbuffers::flatbuffers>)
