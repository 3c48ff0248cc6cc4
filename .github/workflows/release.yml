# Builds the wheel and the archive for each platform, and checks them. For a tag, it drafts a release that holds them.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  linux:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, arch: x86_64 }
          - { runner: ubuntu-24.04-arm, arch: aarch64 }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      # The image's glibc 2.28 is what lets the wheel and the command run on older systems.
      - name: Build
        env:
          IMAGE: quay.io/pypa/manylinux_2_28_${{ matrix.arch }}
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          docker run --rm --volume "$PWD:/craton" --volume "$(rustc --print sysroot):/rust:ro" --workdir /craton "$IMAGE" \
            sh -c 'PATH="/rust/bin:$PATH" make dist PYTHON=python3.12'
      - name: Check without GDAL or a compiler
        run: make check-dist
      - uses: actions/upload-artifact@v4
        with:
          name: linux-${{ matrix.arch }}
          path: dist/*

  macos:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: macos-15, arch: arm64 }
          - { runner: macos-15-intel, arch: x86_64 }
    runs-on: ${{ matrix.runner }}
    env:
      MACOSX_DEPLOYMENT_TARGET: "12.0"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Build
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          make dist
      - name: Check
        run: scripts/check-dist --python python3
      - uses: actions/upload-artifact@v4
        with:
          name: macos-${{ matrix.arch }}
          path: dist/*

  release:
    if: github.ref_type == 'tag'
    needs: [linux, macos]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --title "Craton $GITHUB_REF_NAME" --notes "See CHANGELOG.md." dist/*
