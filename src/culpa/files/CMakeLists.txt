culpa_layer(files
  SOURCES
    base64.cpp folder.cpp json.cpp names.cpp nested_lists.cpp polygraphy.cpp python.cpp raw.cpp
    read.cpp recast.cpp safetensors.cpp tensor_proto.cpp write.cpp
  PUBLIC culpa_graph
  PRIVATE
    culpa_backend culpa_onnx nlohmann_json::nlohmann_json $<BUILD_INTERFACE:protozero::protozero>)
