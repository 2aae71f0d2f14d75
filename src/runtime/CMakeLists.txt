find_package(Boost 1.81 REQUIRED GLOBAL)

covol_library(runtime PUBLIC covol_base covol_platform PRIVATE Boost::headers Threads::Threads)
string(COMPARE NOTEQUAL "${COVOL_SANITIZE}" "" sanitized)
target_compile_definitions(covol_runtime PRIVATE COVOL_SANITIZED=${sanitized})
