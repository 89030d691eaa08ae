culpa_test(onnx culpa_onnx protozero::protozero)
