name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.100"

defaults:
  run:
    shell: bash

jobs:
  everything:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/setup-node@v5
        with:
          node-version: 26
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile default
      - run: .ci/run

  test:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - run: git config --global core.symlinks true && git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target wasm32-wasip2
      - run: cargo test --workspace

  build:
    if: github.ref_type == 'tag'
    strategy:
      matrix:
        include:
          - { os: ubuntu-22.04, name: linux-x86_64 }
          - { os: ubuntu-22.04-arm, name: linux-aarch64 }
          - { os: macos-15, name: macos-aarch64 }
          - { os: windows-2025, name: windows-x86_64, ending: .exe }
    runs-on: ${{ matrix.os }}
    env:
      NAME: toolcrib-${{ matrix.name }}
      PROGRAM: target/release/toolcrib${{ matrix.ending }}
    steps:
      - run: git config --global core.symlinks true && git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target wasm32-wasip2
      - run: cargo build --locked --release
      - name: Pack the program with the samples
        run: |
          "$PROGRAM" build sample-plugins --dir "$NAME/plugins"
          cp "$PROGRAM" README.md LICENSE-APACHE LICENSE-MIT "$NAME"
          tar --create --gzip --file "$NAME.tar.gz" "$NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ env.NAME }}
          path: ${{ env.NAME }}.tar.gz

  release:
    needs: [everything, test, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - run: |
          sha256sum ./*.tar.gz > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --generate-notes ./*.tar.gz SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
