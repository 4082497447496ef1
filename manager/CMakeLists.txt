# agentctl uses these two for the commands that need no daemon.
paddock_library(policy policy common PkgConfig::yaml)
paddock_library(engine engine policy PkgConfig::curl PkgConfig::event)
if(PADDOCK_CLIENT_ONLY)
  return()
endif()
