culpa_layer(reproducer
  SOURCES experiment.cpp issue.cpp picture.cpp records.cpp replay.cpp sketch.cpp
  PUBLIC culpa_backend culpa_finding culpa_verdict)
