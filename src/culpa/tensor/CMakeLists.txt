culpa_layer(tensor
  SOURCES codec.cpp dtype.cpp elements.cpp gather.cpp npy.cpp npy_header.cpp npz.cpp storage.cpp
          tensor.cpp
  PUBLIC culpa_support
  PRIVATE libzip::zip)
# At -O2, GCC vectorises only loops whose length it knows.
set_source_files_properties(codec.cpp PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
