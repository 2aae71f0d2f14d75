find_package(OpenSSL 3 REQUIRED)

covol_library(security PUBLIC covol_base PRIVATE OpenSSL::Crypto)
