# Debian's CMake package for libzip refers to programs that its -dev package does not bring.
find_path(libzip_INCLUDE_DIR zip.h)
find_library(libzip_LIBRARY zip)
if(libzip_INCLUDE_DIR AND libzip_LIBRARY AND NOT TARGET libzip::zip)
  add_library(libzip::zip UNKNOWN IMPORTED)
  set_target_properties(libzip::zip PROPERTIES
    IMPORTED_LOCATION ${libzip_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${libzip_INCLUDE_DIR})
endif()
