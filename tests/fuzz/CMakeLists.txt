# covol_fuzzer(NAME SOURCES src/-relative patterns... [LIBRARIES libs...])
# Makes NAME_fuzzer. It gets copies of the sources under test, with the counters that guide
# libFuzzer; in the libraries themselves, those would slow every other test.
function(covol_fuzzer name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  list(TRANSFORM ARG_SOURCES PREPEND ${PROJECT_SOURCE_DIR}/src/)
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_SOURCES})
  add_executable(${name}_fuzzer ${name}_fuzzer.cpp ${sources})
  target_include_directories(${name}_fuzzer PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer -O1)
  # A library's batch of sources brings the originals along. The copies come first, and win.
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer LINKER:--allow-multiple-definition)
  target_link_libraries(${name}_fuzzer PRIVATE covol_base ${ARG_LIBRARIES})
  add_test(NAME fuzz.${name} COMMAND ${name}_fuzzer -seed=1 -runs=10000 -len_control=10 -timeout=60)
  set_tests_properties(fuzz.${name} PROPERTIES LABELS fuzz TIMEOUT 900)
endfunction()

covol_fuzzer(nbd_handshake SOURCES frontend/nbd/handshake.cpp frontend/nbd/wire.cpp)
covol_fuzzer(nbd_requests SOURCES frontend/nbd/re*.cpp frontend/nbd/wire.cpp)
covol_fuzzer(disk_records SOURCES base/codec.cpp base/range_set.cpp format/*.cpp
             LIBRARIES covol_runtime)
covol_fuzzer(state_files SOURCES base/codec.cpp cluster/names.cpp cluster/registry.cpp
             cluster/sealed.cpp LIBRARIES covol_security)
covol_fuzzer(peer_frames SOURCES base/codec.cpp protocol/messages.cpp rpc/frames.cpp)
