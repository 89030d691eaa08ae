culpa_layer(watch
  SOURCES
    account.cpp dump.cpp filter.cpp ledger.cpp poison.cpp rerunner.cpp shadow.cpp trial.cpp
  PUBLIC culpa_reproducer)
