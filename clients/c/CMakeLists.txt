find_package(Threads REQUIRED)

paddock_library(client . common PkgConfig::curl Threads::Threads)
