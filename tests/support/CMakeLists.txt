find_package(Catch2 REQUIRED)

add_library(covol_test_main STATIC test_main.cpp)
target_include_directories(covol_test_main PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(covol_test_main PUBLIC covol_base Catch2::Catch2)
# Catch2's own code needs no optimising, which takes most of a minute.
target_compile_options(covol_test_main PRIVATE -O0)

add_subdirectory(loop)
add_subdirectory(target)
add_subdirectory(cluster)
