# The toolchain of `make wheel`. MANYLINUX_PREFIX is the folder that has requirements/manylinux.txt.
set(prefix $ENV{MANYLINUX_PREFIX})
set(CMAKE_C_COMPILER ${prefix}/bin/x86_64-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${prefix}/bin/x86_64-conda-linux-gnu-g++)
set(CMAKE_PREFIX_PATH ${prefix})
set(hwy_DIR ${CMAKE_CURRENT_LIST_DIR} CACHE PATH "")

# C++20 needs a newer libstdc++ than manylinux_2_28 promises, and so does the shared fmt. Both are
# built in, and hidden, so that they cannot clash with a framework's own.
set(CMAKE_CXX_FLAGS_INIT "-DFMT_HEADER_ONLY -isystem ${prefix}/include")
set(CMAKE_MODULE_LINKER_FLAGS_INIT "-static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL,--as-needed")
