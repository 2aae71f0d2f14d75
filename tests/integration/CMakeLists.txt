# Debian's own Python, which sees Debian's pytest whatever else is on PATH.
set(COVOL_PYTHON /usr/bin/python3 CACHE FILEPATH "The Python that runs the integration tests")

file(GLOB suites CONFIGURE_DEPENDS test_*.py)
foreach(suite IN LISTS suites)
  cmake_path(GET suite STEM name)
  string(REPLACE "test_" "integration." name ${name})
  add_test(NAME ${name} COMMAND ${COVOL_PYTHON} -B -m pytest ${suite})
  # Each test has a limit of its own, after which it still cleans up.
  set_tests_properties(${name} PROPERTIES LABELS "integration;root" TIMEOUT 3600
                       ENVIRONMENT COVOL_BIN_DIR=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
                       SKIP_REGULAR_EXPRESSION "=+ [0-9]+ skipped in")
endforeach()
