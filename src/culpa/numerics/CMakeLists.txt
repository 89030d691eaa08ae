culpa_layer(numerics PUBLIC culpa_compare)

# At -O2, GCC vectorises only loops whose length it knows, and none that picks between floats.
target_compile_options(culpa_numerics PRIVATE -ftree-vectorize -fno-trapping-math)
