culpa_test(hunt
  SOURCES fake.cpp hunt_test.cpp parts_test.cpp
  LIBRARIES culpa_hunt rapidcheck)
