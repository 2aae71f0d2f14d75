# The mutants themselves run with scripts/test --long.
add_test(NAME mutations.edits
         COMMAND ${COVOL_PYTHON} -B -m pytest ${CMAKE_CURRENT_SOURCE_DIR} -k edits_that_apply)
set_tests_properties(mutations.edits PROPERTIES LABELS mutations TIMEOUT 60)
