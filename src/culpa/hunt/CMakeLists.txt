culpa_layer(hunt
  SOURCES
    baseline.cpp bisect.cpp blame.cpp case.cpp cure.cpp docket.cpp dynamic_axes.cpp hunt.cpp
    inputs.cpp isolate.cpp narrow.cpp noise.cpp non_finite.cpp outcome.cpp probe_cache.cpp
    prober.cpp records.cpp referee.cpp reference.cpp reproducer.cpp scout.cpp search.cpp
    search_strategies.cpp shrink.cpp signature.cpp steadiness.cpp survey.cpp
  PUBLIC culpa_reproducer)
set_property(SOURCE search.cpp PROPERTY COMPILE_DEFINITIONS CULPA_VERSION="${PROJECT_VERSION}")
