culpa_test(job
  SOURCES job_test.cpp
  LIBRARIES culpa_job)
