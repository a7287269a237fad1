# A static binary and CA roots, and nothing else. The compiler always runs on the builder's own
# architecture, so `--platform linux/amd64,linux/arm64` needs no emulation.
ARG RUST_IMAGE=docker.io/library/rust:1.95-bookworm

FROM --platform=$BUILDPLATFORM ${RUST_IMAGE} AS dependencies
ARG TARGETARCH
WORKDIR /src
RUN set -eu; \
    case "$TARGETARCH" in \
      amd64) cpu=x86_64 ;; \
      arm64) cpu=aarch64 ;; \
      *) echo "cannot build for '$TARGETARCH': use amd64 or arm64" >&2; exit 1 ;; \
    esac; \
    target="$cpu-unknown-linux-gnu"; \
    if [ "$cpu" != "$(uname -m)" ]; then \
      apt-get update; \
      apt-get install -y --no-install-recommends "crossbuild-essential-$TARGETARCH"; \
      rustup target add "$target"; \
    fi; \
    mkdir .cargo; \
    printf '%s\n' \
      '[build]' "target = '$target'" \
      "[target.$target]" "linker = '$cpu-linux-gnu-gcc'" \
      "rustflags = ['-C', 'target-feature=+crt-static', '-C', 'strip=symbols']" \
      > .cargo/config.toml
# An empty program compiles the dependencies into a layer that lasts until Cargo.* changes.
COPY Cargo.toml Cargo.lock ./
RUN mkdir src && echo 'fn main() {}' > src/main.rs && cargo build --profile dist --locked

FROM dependencies AS build
COPY src src
# Cargo goes by modification time, and the copied main.rs may be older than the empty one.
RUN touch src/main.rs \
    && cargo build --profile dist --locked \
    && install -D target/*/dist/streamgauge /rootfs/usr/local/bin/streamgauge \
    && install -D -m 644 -t /rootfs/etc/ssl/certs /etc/ssl/certs/ca-certificates.crt

FROM scratch
ARG VERSION=dev
ARG REVISION=""
ARG SOURCE=""
LABEL org.opencontainers.image.title="streamgauge" \
      org.opencontainers.image.description="A sidecar proxy that measures LLM streams" \
      org.opencontainers.image.licenses="Apache-2.0" \
      org.opencontainers.image.version="$VERSION" \
      org.opencontainers.image.revision="$REVISION" \
      org.opencontainers.image.source="$SOURCE"
COPY --from=build /rootfs/ /
COPY LICENSE /usr/share/doc/streamgauge/LICENSE
ENV PATH=/usr/local/bin \
    STREAMGAUGE_LISTEN=:8800 \
    STREAMGAUGE_ADMIN_LISTEN=:9800
USER 65532:65532
EXPOSE 8800 9800
ENTRYPOINT ["streamgauge"]
