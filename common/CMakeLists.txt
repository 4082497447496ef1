find_package(Threads REQUIRED)

paddock_library(wire wire)
paddock_library(common . wire PkgConfig::jansson PkgConfig::sodium Threads::Threads m)
