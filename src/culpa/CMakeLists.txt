add_subdirectory(support)
add_subdirectory(tensor)
add_subdirectory(compare)
