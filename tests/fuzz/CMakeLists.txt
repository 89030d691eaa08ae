# Without libFuzzer the targets are not built, but clang-tidy still learns how to read them.
foreach(name json npy npz onnx safetensors settings tensor_proto tflite)
  if(CULPA_BUILD_FUZZERS)
    add_executable(fuzz_${name} ${name}.cpp entry.cpp)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${name} OBJECT EXCLUDE_FROM_ALL ${name}.cpp entry.cpp)
  endif()
  target_link_libraries(fuzz_${name} PRIVATE culpa_commands culpa_onnx culpa_tflite
    protozero::protozero)
  culpa_configure(fuzz_${name})
endforeach()
