culpa_test(files
  SOURCES fitting_test.cpp folder_test.cpp parser_test.cpp
  LIBRARIES culpa_files)
