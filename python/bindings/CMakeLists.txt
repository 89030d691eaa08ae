find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
  ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS
  compare.cpp golden.cpp golden_kernel.cpp hunt.cpp module.cpp pytorch.cpp op_runner.cpp open_ops.cpp
  tensor.cpp watch.cpp)
target_link_libraries(_core PRIVATE culpa_cli culpa_golden culpa_torch culpa_report)
culpa_configure(_core)
install(TARGETS _core LIBRARY DESTINATION culpa COMPONENT python)
