find_package(OpenSSL 3 REQUIRED GLOBAL)

covol_library(nbd PUBLIC covol_block covol_security covol_platform PRIVATE OpenSSL::SSL)
