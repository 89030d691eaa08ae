# Run as a script: writes to OUTPUT a C++ initialiser list of {name, content} for FILES under ROOT.
set(entries "")
foreach(name IN LISTS FILES)
  file(READ ${ROOT}/${name} content)
  string(APPEND entries "{\"${name}\", R\"embedded(${content})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "${entries}")
