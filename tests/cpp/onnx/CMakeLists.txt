culpa_test(onnx SOURCES reader_test.cpp LIBRARIES culpa_onnx protozero::protozero)
