cmake_minimum_required(VERSION 3.25)
project(kernels LANGUAGES CXX)

# After add_subdirectory(culpa), the target is there already.
if(NOT TARGET culpa::culpa)
  find_package(culpa REQUIRED)
endif()
if(NOT TARGET GTest::gmock)
  find_package(GTest REQUIRED)
endif()

add_executable(kernels_test kernels_test.cpp vendor_device_test.cpp)
target_link_libraries(kernels_test PRIVATE culpa::culpa GTest::gmock GTest::gtest_main)

enable_testing()
add_test(NAME kernels COMMAND kernels_test)
