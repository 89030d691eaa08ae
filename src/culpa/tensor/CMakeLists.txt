culpa_layer(tensor
  PUBLIC culpa_support
  PRIVATE libzip::zip)
# At -O2, GCC vectorises only loops whose length it knows.
target_compile_options(culpa_tensor PRIVATE -ftree-vectorize)
