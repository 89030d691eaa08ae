culpa_layer(verdict
  SOURCES allowance.cpp judge.cpp mixup.cpp nudge.cpp pattern.cpp
  PUBLIC culpa_compare)

# At -O2, GCC vectorises only loops whose length it knows, and none that picks between floats.
set_source_files_properties(nudge.cpp PROPERTIES COMPILE_OPTIONS "-ftree-vectorize;-fno-trapping-math")
