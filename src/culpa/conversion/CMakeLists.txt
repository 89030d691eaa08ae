culpa_layer(conversion
  PUBLIC culpa_hunt
  PRIVATE culpa_onnx)
