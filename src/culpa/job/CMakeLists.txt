culpa_layer(job
  SOURCES job.cpp output_folder.cpp settings.cpp subject.cpp watch.cpp
  PUBLIC culpa_hunt culpa_watch
  PRIVATE culpa_onnx)
