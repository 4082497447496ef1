paddock_library(client . common PkgConfig::curl)
