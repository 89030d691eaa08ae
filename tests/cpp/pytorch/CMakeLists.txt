culpa_test(pytorch SOURCES aliasing_test.cpp LIBRARIES culpa_pytorch)
