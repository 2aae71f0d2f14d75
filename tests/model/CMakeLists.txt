add_test(NAME model.fencing COMMAND ${COVOL_PYTHON} -B -m pytest ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(model.fencing PROPERTIES LABELS model TIMEOUT 1800)
