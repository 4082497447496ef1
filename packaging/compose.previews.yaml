# Serves previews, for policies that have network.previews:
#   docker compose -f compose.yaml -f packaging/compose.previews.yaml up
services:
  manager:
    environment:
      - PADDOCK_PREVIEW_PUBLISH=${PADDOCK_PREVIEW_PUBLISH:-127.0.0.1:7411}
      - PADDOCK_PREVIEW_URL
    ports:
      - ${PADDOCK_PREVIEW_PUBLISH:-127.0.0.1:7411}:7411
