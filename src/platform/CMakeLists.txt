covol_library(platform PUBLIC covol_base)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS
                            COVOL_VERSION="${PROJECT_VERSION}")
