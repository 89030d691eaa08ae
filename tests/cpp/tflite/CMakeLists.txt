culpa_test(tflite culpa_tflite)
