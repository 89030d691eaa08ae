# Debian's own package file would put all of /usr/include before the older C library's headers.
add_library(hwy::hwy SHARED IMPORTED)
set_target_properties(hwy::hwy PROPERTIES
  IMPORTED_LOCATION $ENV{MANYLINUX_PREFIX}/lib/libhwy.so
  INTERFACE_COMPILE_DEFINITIONS HWY_SHARED_DEFINE)
