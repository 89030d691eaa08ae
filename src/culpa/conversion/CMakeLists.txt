culpa_layer(conversion
  SOURCES conversion.cpp correspondence.cpp losses.cpp selection.cpp
  PUBLIC culpa_hunt
  PRIVATE culpa_onnx)
