culpa_test(tensor
  SOURCES elements_test.cpp npy_test.cpp tensor_test.cpp
  LIBRARIES culpa_tensor)
