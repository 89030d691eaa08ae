add_subdirectory(tensor)
add_subdirectory(compare)
