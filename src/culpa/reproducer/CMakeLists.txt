culpa_layer(reproducer
  SOURCES experiment.cpp issue.cpp records.cpp replay.cpp
  PUBLIC culpa_backend culpa_finding culpa_verdict)
