culpa_layer(commands
  PUBLIC culpa_files culpa_hunt culpa_script culpa_watch
  PRIVATE culpa_alignment culpa_conversion culpa_diff culpa_onnx culpa_report culpa_tflite
    culpa_torch)
