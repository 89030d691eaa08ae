culpa_layer(job
  SOURCES delivery.cpp folder.cpp job.cpp output_folder.cpp saved.cpp settings.cpp subject.cpp watch.cpp
  PUBLIC culpa_files culpa_hunt culpa_watch
  PRIVATE culpa_conversion culpa_diff culpa_onnx culpa_report)
