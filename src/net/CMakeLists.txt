find_package(OpenSSL 3 REQUIRED GLOBAL)

covol_library(net PUBLIC covol_runtime covol_security covol_platform PRIVATE OpenSSL::SSL)
