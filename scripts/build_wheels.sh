#!/bin/sh
# Build every package's wheel into dist/, or into the folder given.
set -e
uv build --project "$(dirname "$0")/.." --all-packages --wheel --out-dir "${1:-dist}"
