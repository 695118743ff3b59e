# One image for the server, the shim, the webhook and cardroomctl. docs/install.md says how to build it.
FROM debian:bookworm AS build
WORKDIR /src
COPY . .
RUN scripts/package

FROM debian:bookworm-slim
COPY --from=build /src/build/packages/cardroom_*.deb /tmp/
# The chart issues certificates with openssl, and probes the shim with curl.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends /tmp/cardroom_*.deb ca-certificates curl openssl \
    && rm -rf /tmp/cardroom_*.deb /var/lib/apt/lists/*
LABEL org.opencontainers.image.title="Cardroom" org.opencontainers.image.licenses="Apache-2.0"
USER 65532:65532
CMD ["cardroomctl", "--help"]
