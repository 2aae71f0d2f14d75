find_package(SQLite3 3.40 REQUIRED GLOBAL)

covol_library(catalog PUBLIC covol_format PRIVATE SQLite::SQLite3)
