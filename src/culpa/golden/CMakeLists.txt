culpa_layer(golden
  SOURCES
    block.cpp case.cpp cuda.cpp diagnosis.cpp examiner.cpp golden.cpp host.cpp inferred_sizes.cpp
    library.cpp messages.cpp nvrtc.cpp opencl.cpp plan.cpp point.cpp sandbox.cpp settings.cpp
    shrink.cpp source.cpp stage.cpp sweep.cpp
  PUBLIC culpa_job
  PRIVATE culpa_report ${CMAKE_DL_LIBS})
