culpa_layer(job
  SOURCES job.cpp output_folder.cpp settings.cpp subject.cpp
  PUBLIC culpa_hunt
  PRIVATE culpa_onnx)
