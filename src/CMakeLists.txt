# One library per folder. Each uses only those listed before it.
add_subdirectory(base)
add_subdirectory(platform)
add_subdirectory(runtime)
add_subdirectory(lun)
if(COVOL_FUSE)
  add_subdirectory(frontend/fuse)
endif()
add_subdirectory(daemon/config)
