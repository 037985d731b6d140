# Written by extdeps. The vendor's other files lie beside its own, and not beside this one.
string(TOLOWER "${CMAKE_FIND_PACKAGE_NAME}" _extdeps_name)
if(_extdeps_name STREQUAL @name)
  set(${CMAKE_FIND_PACKAGE_NAME}_DIR @folder CACHE PATH "" FORCE)
endif()
include(@path)
