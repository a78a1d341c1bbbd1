# Builds the wheel and the program for each system, tries both there, and keeps them as artifacts.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    name: ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc, suffix: .exe }
    env:
      NAME: latentfem-${{ matrix.target }}
      PROGRAM: latentfem${{ matrix.suffix }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          # The oldest that the abi3 wheel serves.
          python-version: "3.11"
      - name: Install Rust
        run: rustup toolchain install stable --profile minimal --no-self-update && rustup default stable

      # The wheel's container would otherwise share a target folder with this build.
      - name: Build the program
        run: cargo install --locked --path crates/latentfem --features gpu --root built --target-dir built/target
      - name: Try the program
        run: python .github/smoke.py "built/bin/$PROGRAM"
      - name: Pack the program
        run: |
          mkdir "$NAME"
          cp "built/bin/$PROGRAM" README.md LICENSE-MIT LICENSE-APACHE "$NAME"
          cp -R docs "$NAME"
          tar -czf "$NAME.tar.gz" "$NAME"
      - uses: actions/upload-artifact@v6
        with:
          name: program-${{ matrix.target }}
          path: ${{ env.NAME }}.tar.gz
          if-no-files-found: error

      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: "2_28"
          args: --release --out dist
      - name: Try the wheel
        run: |
          python -m pip install dist/*.whl
          python -I -c "import latentfem"
          python .github/smoke.py latentfem
      - uses: actions/upload-artifact@v6
        with:
          name: wheel-${{ matrix.target }}
          path: dist/*.whl
          if-no-files-found: error
