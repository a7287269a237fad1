# A tag such as v0.1.0 publishes the image and the chart under this repository's name on ghcr.io, the binaries as
# a GitHub release, and the crate on crates.io. The last needs the secret CARGO_REGISTRY_TOKEN.
name: Release
on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]
permissions:
  contents: read
env:
  RUST_VERSION: "1.95"

jobs:
  version:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    steps:
      - uses: actions/checkout@v6
      - run: .ci/version "$GITHUB_REF_NAME"

  check:
    needs: version
    uses: ./.github/workflows/ci.yaml

  macos:
    needs: version
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      - run: rustup toolchain install "$RUST_VERSION" --profile minimal && rustup default "$RUST_VERSION"
      - run: rustup target add x86_64-apple-darwin
      - run: cargo build --profile dist --locked --target aarch64-apple-darwin --target x86_64-apple-darwin
        env:
          CARGO_PROFILE_DIST_STRIP: symbols
      - run: target/aarch64-apple-darwin/dist/streamgauge --version
      - uses: actions/upload-artifact@v6
        with:
          name: macos
          path: target/*-apple-darwin/dist/streamgauge
          if-no-files-found: error
          overwrite: true

  publish:
    needs: [check, macos]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v6
      - uses: actions/download-artifact@v7
        with:
          name: macos
          path: macos
      - uses: azure/setup-helm@v5
        with:
          version: v4.2.0
      - uses: docker/setup-buildx-action@v4
      - uses: docker/login-action@v4
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}

      - name: Name the version and the image
        run: |
          echo "VERSION=${GITHUB_REF_NAME#v}" >>"$GITHUB_ENV"
          echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"

      - name: Build the image's static binaries, and pack all four
        run: |
          docker buildx build --platform linux/amd64,linux/arm64 --output type=local,dest=rootfs .
          .ci/archive dist \
            linux-amd64=rootfs/linux_amd64/usr/local/bin/streamgauge \
            linux-arm64=rootfs/linux_arm64/usr/local/bin/streamgauge \
            darwin-amd64=macos/x86_64-apple-darwin/dist/streamgauge \
            darwin-arm64=macos/aarch64-apple-darwin/dist/streamgauge

      - name: Pack the chart, with the image as its default
        run: |
          sed -i "s|^  repository: \"\"$|  repository: $IMAGE|" charts/streamgauge/values.yaml
          grep -Fx "  repository: $IMAGE" charts/streamgauge/values.yaml
          helm package charts/streamgauge --destination dist

      - name: Push the image
        run: >-
          docker buildx build --platform linux/amd64,linux/arm64 --push --tag "$IMAGE:$VERSION"
          --build-arg "VERSION=$VERSION" --build-arg "REVISION=$GITHUB_SHA"
          --build-arg "SOURCE=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .

      - name: Push the chart
        env:
          TOKEN: ${{ github.token }}
        run: |
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm push "dist/streamgauge-$VERSION.tgz" "oci://$IMAGE/charts"

      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          cd dist
          sha256sum streamgauge-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --generate-notes --verify-tag ./*

  # A version on crates.io can never be replaced, so this comes last.
  crate:
    needs: publish
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - run: rustup toolchain install "$RUST_VERSION" --profile minimal && rustup default "$RUST_VERSION"
      - run: cargo publish --locked
        env:
          CARGO_REGISTRY_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN }}
