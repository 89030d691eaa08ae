culpa_test(conversion culpa_conversion culpa_onnx protozero::protozero)
