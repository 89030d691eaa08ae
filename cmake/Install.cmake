# The library, the headers that golden tests need, and the package for find_package(culpa).
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(headers
  compare/compare.h compare/explain.h finding/finding.h golden/device.h golden/golden.h
  golden/gtest.h golden/kernel.h golden/point.h golden/source.h support/error.h support/text.h
  tensor/dtype.h tensor/elements.h tensor/tensor.h)
foreach(header IN LISTS headers)
  cmake_path(GET header PARENT_PATH layer)
  install(FILES src/culpa/${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/culpa/${layer}
    COMPONENT library)
endforeach()

get_property(layers GLOBAL PROPERTY culpa_layers)
list(REMOVE_ITEM layers culpa_alignment culpa_cli culpa_commands culpa_conversion culpa_diff
  culpa_files culpa_hunt culpa_onnx culpa_script culpa_tflite culpa_torch)
set_target_properties(culpa_golden PROPERTIES EXPORT_NAME culpa)
install(TARGETS ${layers} EXPORT culpa
  ARCHIVE DESTINATION ${CMAKE_INSTALL_LIBDIR}/culpa COMPONENT library
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/culpa)
install(EXPORT culpa FILE culpaTargets.cmake NAMESPACE culpa:: DESTINATION ${package}
  COMPONENT library)
write_basic_package_version_file(culpaConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/culpaConfig.cmake cmake/Libzip.cmake
  ${PROJECT_BINARY_DIR}/culpaConfigVersion.cmake DESTINATION ${package} COMPONENT library)
