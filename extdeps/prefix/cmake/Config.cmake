# Written by extdeps, for a library that came without a CMake package.
set(_extdeps_names @names)
set(_extdeps_files @files)
foreach(_extdeps_name _extdeps_file IN ZIP_LISTS _extdeps_names _extdeps_files)
  if(NOT TARGET @{package}::${_extdeps_name})
    add_library(@{package}::${_extdeps_name} SHARED IMPORTED)
    set_target_properties(@{package}::${_extdeps_name} PROPERTIES
      IMPORTED_LOCATION "${_extdeps_file}" INTERFACE_INCLUDE_DIRECTORIES @include_dirs)
  endif()
  set(@{package}_${_extdeps_name}_FOUND TRUE)
  list(APPEND @{package}_IMPORTED_TARGETS @{package}::${_extdeps_name})
endforeach()
