FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --package threadkeep --features local-embeddings \
    && install -D target/release/threadkeep /out/threadkeep \
    && mkdir /out/data

# libc and CA certificates, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /out/threadkeep /usr/local/bin/threadkeep
COPY --from=build --chown=65532:65532 /out/data /data
# The default store is a file, which would be lost with the container: the start asks for a URL.
ENV THREADKEEP_STORE__URL=unset \
    THREADKEEP_LISTEN=0.0.0.0:8080
# A number, so that Kubernetes can check runAsNonRoot.
USER 65532:65532
WORKDIR /
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=10s CMD ["threadkeep", "health"]
ENTRYPOINT ["threadkeep"]
