culpa_layer(files
  PUBLIC culpa_graph
  PRIVATE
    culpa_backend culpa_onnx nlohmann_json::nlohmann_json $<BUILD_INTERFACE:protozero::protozero>
    $<BUILD_INTERFACE:rapidjson::rapidjson>)
